// The hidden start of the library's examples. It enters a new folder, and writes a `perf.data` with
// three samples there.
{
    use skidless_perfdata::{SampleType as S, *};

    let folder = tempfile::tempdir().unwrap();
    std::env::set_current_dir(&folder).unwrap();
    let sample_type = S::IP | S::TID | S::TIME | S::PERIOD | S::CALLCHAIN | S::WEIGHT;
    let attr = Attr { sample_type, flags: AttrFlags::SAMPLE_ID_ALL, ..Attr::default() };
    let mut records = Vec::new();
    let (comm, trailer) = (SideBand::Comm { pid: 7, tid: 7, name: b"server" }, Trailer::default());
    comm.encode(Misc::USER, &trailer, &attr, &mut records);
    for (time, weight) in [(1, 40), (2, 250), (3, 900)] {
        let (ip, callchain) = (0x401100, vec![Callchain::USER, 0x401100, 0x401200]);
        let sample = SampleFields { misc: Misc::USER, pid: 7, tid: 7, period: 1, ..Default::default() };
        SampleFields { time, weight, ip, callchain, ..sample }.encode(&attr, &mut records);
    }
    let events = [Event { attr, ids: vec![1], name: None }];
    let mut writer = Writer::file(std::fs::File::create("perf.data").unwrap(), &events).unwrap();
    writer.write(&records).unwrap();
    writer.finish(&events, &Features::default()).unwrap();
    folder
}
