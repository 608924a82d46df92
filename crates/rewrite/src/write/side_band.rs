//! Records other than samples, in the output's numbers and layouts.

use skidless_engine::{Input, Moment};
use skidless_perfdata::{
    CpuMode, FileIdentity, LARGEST_RECORD, Misc, Mmap, Record, RecordType, SideBand, Task, Trailer,
};

use super::duplicates::Duplicates;
use super::sink::{Route, Sink};
use crate::rewriter::Rewriter;
use crate::translation::{Translation, listed_path};

/// More than a record can grow by, with a longer trailer and a build id.
const MOST_GROWTH: usize = 128;
const READABLE: u32 = 1;
const EXECUTABLE: u32 = 4;
const PRIVATE: u32 = 2;

pub(super) struct Copier<'r> {
    rewriter: &'r Rewriter<'r>,
    routes: &'r [Option<Route>],
    duplicates: Duplicates,
    /// The time of each input's latest sample, for records that have no time of their own.
    times: Vec<u64>,
    pub too_large: u64,
}

impl<'r> Copier<'r> {
    pub fn new(rewriter: &'r Rewriter<'r>, routes: &'r [Option<Route>]) -> Self {
        Self {
            rewriter,
            routes,
            duplicates: Duplicates::new(rewriter.profile),
            times: vec![0; rewriter.profile.inputs.len()],
            too_large: 0,
        }
    }

    pub fn note_sample(&mut self, input: usize, time: Option<u64>) {
        self.times[input] = time.unwrap_or(self.times[input]);
    }

    pub fn copy(&mut self, input: usize, at: Moment, record: Record<'_>, sinks: &mut [Sink]) {
        let input = &self.rewriter.profile.inputs[input];
        if record.bytes().len() > LARGEST_RECORD - MOST_GROWTH {
            self.too_large += u64::from(record.kind().is_from_kernel());
        } else if record.kind().is_from_kernel() {
            self.copy_from_kernel(input, at, record, sinks);
        } else if record.kind() == RecordType::TIME_CONV
            && input.number == 0
            && !input.metadata.is_big_endian()
            && record.bytes().len().is_multiple_of(8)
        {
            // It relates the time stamps in jitdump files to the samples'.
            sinks.iter_mut().for_each(|sink| sink.buffer.extend(record.bytes()));
        }
    }

    fn copy_from_kernel(
        &mut self,
        input: &Input,
        at: Moment,
        record: Record<'_>,
        sinks: &mut [Sink],
    ) -> Option<()> {
        let translation = &self.rewriter.translations[input.number];
        let index = input.metadata.events.of_side_band(record)?;
        let (attr, place) =
            (input.metadata.events.layout(index).attr(), translation.place(input, index));
        let (body, trailer) = SideBand::parse(record, attr).ok()?;
        let own_route = self.routes[place];
        let is_about_event = match body {
            SideBand::Read { .. } if own_route?.attr.read_format != attr.read_format => {
                return None;
            }
            SideBand::Read { .. }
            | SideBand::LostSamples { .. }
            | SideBand::Throttle { .. }
            | SideBand::Unthrottle { .. } => true,
            _ => false,
        };
        let is_loss = record.kind() == RecordType::LOST;
        let own_fields = Trailer::split(record, attr).ok()?.0;
        if !is_about_event && self.duplicates.is_repeat(input, at.time, record, own_fields) {
            return None;
        }
        let own_id = trailer.id.and_then(|id| translation.ids.get(&id)).map(|&(id, _)| id);
        // A closing count of lost samples is known by its lack of a time.
        let fallback = if is_about_event { 0 } else { self.times[input.number] };
        let time = trailer.time.or(Some(fallback));
        let task = trailer.task.map(|task| translation.tasks.tasks(task));
        for (number, sink) in sinks.iter_mut().enumerate() {
            let (route, id) = match own_route.filter(|route| route.sink == number) {
                _ if is_loss && !sink.target.takes_stray_losses => continue,
                Some(route) => (route, own_id.unwrap_or(route.id)),
                None if is_about_event => continue,
                None => (sink.first, sink.first.id),
            };
            let trailer = Trailer { task, time, id: Some(id), ..trailer };
            let body = translate(body, record.misc(), id, translation)?;
            body.encode(record.misc(), &trailer, &route.attr, &mut sink.buffer);
        }
        Some(())
    }

    /// Where one event has a closing count of its losses, readers ignore the LOST records. So all
    /// events have one or none does, and no loss is forgotten or counted twice.
    pub fn close_losses(&self, sinks: &mut [Sink]) {
        let has_counts = |it: &Input| it.health.events.iter().any(|of| of.lost_in_ring.is_some());
        let inputs = &self.rewriter.profile.inputs;
        if inputs.iter().any(has_counts) {
            sinks.iter_mut().for_each(|sink| sink.add_loss(sink.first, Misc::default(), 0));
            for input in inputs.iter().filter(|it| !has_counts(it) && it.health.lost_records > 0) {
                let events = input.health.events.iter().enumerate();
                let busiest = events.max_by_key(|(_, counts)| counts.samples).map(|it| it.0);
                let translation = &self.rewriter.translations[input.number];
                if let Some(route) =
                    busiest.and_then(|it| self.routes[translation.place(input, it)])
                {
                    sinks[route.sink].add_loss(route, Misc::default(), input.health.lost_records);
                }
            }
        }
        for (place, route) in self.routes.iter().enumerate() {
            let count = self.rewriter.filtered.get(&place).copied().unwrap_or(0);
            if let Some(route) = route.filter(|_| count > 0) {
                sinks[route.sink].add_loss(route, Misc::LOST_FILTERED, count);
            }
        }
    }
}

/// Renumbers a record for the event with `new_id`, or gives `None` if it is left out.
fn translate<'a>(
    mut body: SideBand<'a>,
    misc: Misc,
    new_id: u64,
    translation: &'a Translation,
) -> Option<SideBand<'a>> {
    let renumber =
        |pid: &mut i32, tid: &mut i32| (*pid, *tid) = translation.tasks.tasks((*pid, *tid));
    match &mut body {
        SideBand::Mmap(mmap) => {
            renumber(&mut mmap.pid, &mut mmap.tid);
            identify(mmap, misc, translation)?;
        }
        SideBand::Comm { pid, tid, .. }
        | SideBand::Read { pid, tid, .. }
        | SideBand::SwitchCpuWide { pid, tid }
        | SideBand::Namespaces { pid, tid, .. } => renumber(pid, tid),
        SideBand::Fork(Task { pid, tid, parent_pid, parent_tid, .. })
        | SideBand::Exit(Task { pid, tid, parent_pid, parent_tid, .. }) => {
            renumber(pid, tid);
            renumber(parent_pid, parent_tid);
        }
        SideBand::Lost { id, .. } => *id = new_id,
        SideBand::Throttle { id, stream_id, .. } | SideBand::Unthrottle { id, stream_id, .. } => {
            *id = new_id;
            *stream_id = translation.ids.get(stream_id).map_or(*stream_id, |&(id, _)| id);
        }
        SideBand::Cgroup { id, .. } => *id = translation.cgroups.number(*id),
        SideBand::Ksymbol { address, name, .. } => {
            translation.kernel.keeps(*address, name).then_some(())?;
        }
        SideBand::LostSamples { .. }
        | SideBand::Switch
        | SideBand::BpfEvent { .. }
        | SideBand::TextPoke { .. } => {}
        SideBand::Aux { .. }
        | SideBand::ItraceStart { .. }
        | SideBand::AuxOutputHwId { .. }
        | SideBand::DeferredCallchain { .. }
        | SideBand::Unknown { .. } => return None,
    }
    Some(body)
}

/// Gives the mapping the build id that the header cannot. `None` if it is left out.
fn identify<'a>(mmap: &mut Mmap<'a>, misc: Misc, translation: &'a Translation) -> Option<()> {
    let has_own = matches!(mmap.identity, FileIdentity::BuildId(_));
    let mut build_id =
        translation.mapping_ids.get(listed_path(mmap.path)).filter(|_| !has_own).map(Vec::as_slice);
    if misc.cpu_mode() == CpuMode::Kernel {
        translation.kernel.keeps(mmap.start, mmap.path).then_some(())?;
        build_id = translation.kernel.build_id(mmap.start, mmap.path).or(build_id);
    }
    if let Some(id) = build_id {
        if mmap.identity == FileIdentity::PathOnly {
            let protection =
                if misc.has(Misc::MMAP_DATA) { READABLE } else { READABLE | EXECUTABLE };
            (mmap.protection, mmap.flags) = (protection, PRIVATE);
        }
        mmap.identity = FileIdentity::BuildId(id);
    }
    Some(())
}
