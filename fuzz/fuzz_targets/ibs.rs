//! Any bytes as a raw IBS sample of any CPU.

#![no_main]

use std::hint::black_box;

use libfuzzer_sys::fuzz_target;
use skidless_hardware::ibs::{Cpu, Event, Field, Sample, Unit};

fuzz_target!(|data: &[u8]| {
    let [family, model, raw @ ..] = data else { return };
    let cpu = Cpu::new(u32::from(*family), u32::from(*model));
    black_box(str::from_utf8(raw).map(Event::find).ok());
    for unit in [Unit::Op, Unit::Fetch] {
        let Ok(sample) = Sample::parse(unit, cpu, raw) else { continue };
        black_box((sample.ip(), sample.memory(), sample.branch()));
        for field in Field::all().filter(|field| field.read(&sample).is_some()) {
            assert!(field.unit() == unit && field.is_available(cpu, sample.caps()));
        }
        for event in sample.events().iter() {
            assert!(event.unit() == unit && event.is_available(cpu, sample.caps()), "{event}");
            assert_eq!(event.evaluate(&sample), Some(event.value(&sample)));
        }
    }
});
