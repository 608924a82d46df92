//! Reading features.

use super::{BuildId, ClockData, Compression, CpuCount, Features, Group, PmuCaps, number};
use crate::cursor::{ByteOrder, Cursor};
use crate::{CpuMode, Malformed, Misc};

impl Features {
    /// Takes in one of perf's features. The event descriptions are not kept here.
    pub(crate) fn decode(
        &mut self,
        feature: u8,
        bytes: &[u8],
        order: ByteOrder,
    ) -> Result<(), Malformed> {
        let data = &mut Cursor::new(bytes, order);
        match feature {
            number::TRACING_DATA => self.tracing_data = Some(bytes.to_vec()),
            number::BUILD_ID => {
                while !data.rest().is_empty() {
                    self.build_ids.extend(build_id(data, order)?);
                }
            }
            number::HOSTNAME => self.hostname = filled(data.string()?),
            number::OS_RELEASE => self.os_release = filled(data.string()?),
            number::VERSION => self.version = filled(data.string()?),
            number::ARCH => self.arch = filled(data.string()?),
            number::CPU_COUNT => {
                self.cpu_count = Some(CpuCount { available: data.u32()?, online: data.u32()? });
            }
            number::CPU_DESCRIPTION => self.cpu_description = filled(data.string()?),
            number::CPU_ID => self.cpu_id = filled(data.string()?),
            number::TOTAL_MEMORY => self.total_memory_kib = Some(data.u64()?),
            number::COMMAND_LINE => self.command_line = data.list(Cursor::string)?,
            number::PMU_TYPES => {
                self.pmu_types = data.list(|pmu| Ok((pmu.u32()?, pmu.string()?)))?
            }
            number::GROUPS => self.groups = data.list(group)?,
            number::SAMPLE_TIME => self.sample_time = Some((data.u64()?, data.u64()?)),
            number::CLOCK_RESOLUTION => self.clock_resolution = Some(data.u64()?),
            number::DIRECTORY => self.directory_version = Some(data.u64()?),
            number::COMPRESSION => self.compression = Some(compression(data)?),
            number::CPU_PMU_CAPS => self.cpu_pmu_caps = pairs(data)?,
            number::CLOCK_DATA => self.clock_data = Some(clock_data(data)?),
            number::HYBRID_TOPOLOGY => self.hybrid_topology = pairs(data)?,
            number::PMU_CAPS => {
                self.pmu_caps = data.list(pmu_caps)?.into_iter().flatten().collect()
            }
            // These describe the file's own layout, and a writer derives them anew.
            number::EVENT_DESCRIPTIONS | number::BRANCH_STACK | number::AUXTRACE_INDEX => {}
            _ if order == ByteOrder::Little => drop(self.opaque.insert(feature, bytes.to_vec())),
            _ => {}
        }
        Ok(())
    }
}

fn filled(text: String) -> Option<String> {
    Some(text).filter(|text| !text.is_empty())
}

fn group(data: &mut Cursor<'_>) -> Result<Group, Malformed> {
    Ok(Group { name: data.string()?, leader: data.u32()?, members: data.u32()? })
}

fn compression(data: &mut Cursor<'_>) -> Result<Compression, Malformed> {
    let _version_and_method = data.u64()?;
    Ok(Compression { level: data.u32()?, ratio: data.u32()?, buffer_size: data.u32()? })
}

fn clock_data(data: &mut Cursor<'_>) -> Result<ClockData, Malformed> {
    let _version = data.u32()?;
    Ok(ClockData { clock_id: data.u32()?, wall_time: data.u64()?, clock_time: data.u64()? })
}

fn pairs(data: &mut Cursor<'_>) -> Result<PmuCaps, Malformed> {
    data.list(|pair| Ok((pair.string()?, pair.string()?)))
}

fn pmu_caps(data: &mut Cursor<'_>) -> Result<Option<(String, PmuCaps)>, Malformed> {
    let caps = pairs(data)?;
    Ok(Some((data.string()?, caps)).filter(|(_, caps)| !caps.is_empty()))
}

/// Reads one build-id record. `None` if it is a guest's, or holds no id.
pub(crate) fn build_id(
    data: &mut Cursor<'_>,
    order: ByteOrder,
) -> Result<Option<BuildId>, Malformed> {
    let (_kind, misc, size) = (data.u32()?, Misc(data.u16()?), data.u16()?);
    let mut body = Cursor::new(data.take(size.checked_sub(8).ok_or(Malformed)?.into())?, order);
    let (_pid, id) = (body.u32()?, body.take(24)?);
    let len = if misc.has(Misc::BUILD_ID_SIZE) { id[20].min(20) } else { 20 };
    let (id, path) = (id[..len.into()].to_vec(), body.c_string().to_vec());
    let of_guest = matches!(misc.cpu_mode(), CpuMode::GuestKernel | CpuMode::GuestUser);
    let usable = !of_guest && id.iter().any(|&byte| byte != 0);
    Ok(usable.then_some(BuildId { in_kernel: misc.cpu_mode() == CpuMode::Kernel, id, path }))
}

/// Each described event's name, in the order of the events.
pub(crate) fn event_names(bytes: &[u8], order: ByteOrder) -> Result<Vec<String>, Malformed> {
    let mut data = Cursor::new(bytes, order);
    let (count, attr_size) = (data.u32()?, data.u32()?);
    (0..count)
        .map(|_| {
            data.take(attr_size.into())?;
            let (id_count, name) = (data.u32()?, data.string()?);
            data.take(u64::from(id_count) * 8)?;
            Ok(name)
        })
        .collect()
}
