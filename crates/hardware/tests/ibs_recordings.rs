//! IBS samples from recordings, against perf's raw decoding and against known totals.

use std::collections::BTreeMap;
use std::path::Path;

use skidless_hardware::ibs::{Cpu, Field, Sample, Unit};
use skidless_testkit::{corpus, need};

fn number(bytes: &[u8], offset: usize, size: usize) -> u64 {
    bytes[offset..][..size].iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte))
}

/// The samples of one of the made recordings, with their periods. In all of them a sample ends
/// with its period and its raw data, and only the fields before those differ.
fn samples(path: &Path, cpu: Cpu, period_offset: usize) -> Vec<(Sample, u64)> {
    const SAMPLE: u64 = 9;
    let file = std::fs::read(path).unwrap();
    let mut rest = &file[number(&file, 40, 8) as usize..][..number(&file, 48, 8) as usize];
    let mut samples = Vec::new();
    while !rest.is_empty() {
        let record = rest.split_off(..number(rest, 6, 2) as usize).unwrap();
        if number(record, 0, 4) == SAMPLE {
            let raw = &record[period_offset + 12..];
            let unit = if raw.len() >= 60 { Unit::Op } else { Unit::Fetch };
            samples
                .push((Sample::parse(unit, cpu, raw).unwrap(), number(record, period_offset, 8)));
        }
    }
    samples
}

fn published(corpus: &Path, name: &str, cpu: Cpu) -> Vec<Sample> {
    let path = corpus.join(format!("made/ibs-published-{name}.data"));
    samples(&path, cpu, 48).into_iter().map(|(sample, _)| sample).collect()
}

/// perf's label for each of our fields: first of ops, then of fetches.
const LABELS: [&str; 2] = [
    "MaxCnt=op_max_cnt CurCnt=op_cur_cnt L3MissOnly=op_l3_miss_only CntCtl=cnt_ctl IbsOpRip:=rip
     CompToRetCtr=comp_to_ret TagToRetCtr=tag_to_ret BrnRet=brn_ret RipInvalid=rip_invalid
     BrnFuse=brn_fuse Microcode=microcode RmtNode=rmt_node DataSrc=data_src LdOp=ld_op StOp=st_op
     DcL1TlbMiss=dc_l1_tlb_miss DcL2TlbMiss=dc_l2_tlb_miss DcL1TlbHit2M=dc_l1_tlb_hit_2m
     DcL1TlbHit1G=dc_l1_tlb_hit_1g DcL2TlbHit2M=dc_l2_tlb_hit_2m DcL2TlbHit1G=dc_l2_tlb_hit_1g
     DcMiss=dc_miss DcMisAcc=dc_mis_acc DcWcMemAcc=dc_wc_mem_acc DcUcMemAcc=dc_uc_mem_acc
     DcLockedOp=dc_locked_op DcMissNoMabAlloc=dc_miss_no_mab_alloc L2Miss=l2_miss SwPf=sw_pf
     OpMemWidth=mem_width OpDcMissOpenMemReqs=open_mem_reqs DcMissLat=dc_miss_lat
     TlbRefillLat=tlb_refill_lat IbsDCLinAd:=dc_lin_addr IbsDCPhysAd:=dc_phys_addr",
    "MaxCnt=fetch_max_cnt Cnt=fetch_cnt Lat=fetch_lat Comp=fetch_comp IcMiss=ic_miss
     PhyAddrValid=fetch_phys_addr_valid L1TlbMiss=l1_itlb_miss L2TlbMiss=l2_itlb_miss RandEn=rand_en
     L2Miss=fetch_l2_miss IbsFetchLinAd:=fetch_lin_addr IbsFetchPhysAd:=fetch_phys_addr
     IbsItlbRefillLat=itlb_refill_lat",
];

fn printed_value(text: &str, label: &str) -> Option<u64> {
    let value = text.split_whitespace().skip_while(|word| *word != label).nth(1)?;
    let radix = if label.ends_with(':') { 16 } else { 10 };
    u64::from_str_radix(value.split('=').next()?, radix).ok()
}

#[test]
fn every_valid_field_has_its_published_value() {
    let corpus = need!(corpus());
    let mut compared = 0;
    for (name, family, model) in [("family10h", 16, 9), ("zen2", 23, 49), ("zen4", 25, 17)] {
        let text = std::fs::read_to_string(corpus.join(format!("made/ibs-published-{name}.txt")));
        let text = text.unwrap().replace("ibs_op_ctl", "@").replace("ibs_fetch_ctl", "@");
        let samples = published(&corpus, name, Cpu::new(family, model));
        assert_eq!(samples.len(), text.matches('@').count());
        for (sample, text) in samples.iter().zip(text.split('@').skip(1)) {
            for pair in LABELS[usize::from(sample.unit() == Unit::Fetch)].split_whitespace() {
                let (label, field) = pair.split_once('=').unwrap();
                if let Some(value) = Field::find(field).unwrap().read(sample) {
                    assert_eq!(Some(value), printed_value(text, label), "{field} in {text}");
                    compared += 1;
                }
            }
        }
    }
    assert!(compared > 180, "only {compared} values were valid");
}

#[test]
fn published_values_that_are_not_valid_are_absent() {
    let corpus = need!(corpus());
    let old = published(&corpus, "family10h", Cpu::new(16, 9));
    assert_eq!((old[0].dc_miss_lat(), old[0].dc_lin_addr(), old[0].memory()), (None, None, None));
    assert_eq!(
        (old[2].dc_miss(), old[2].dc_miss_lat(), old[2].l2_miss()),
        (Some(true), None, None)
    );
    assert_eq!((old[3].itlb_refill_lat(), old[4].fetch_page_size()), (None, Some(2 << 20)));

    let zen2 = published(&corpus, "zen2", Cpu::new(23, 49));
    assert_eq!((zen2[0].data_src(), zen2[1].cache_hit_owned()), (None, None));
    assert_eq!((zen2[3].fetch_phys_addr(), zen2[3].fetch_page_size()), (None, None));

    let zen4 = published(&corpus, "zen4", Cpu::new(25, 17));
    assert_eq!((zen4[0].data_src(), zen4[0].memory().unwrap().weight), (Some(3), Some(476)));
    assert_eq!((zen4[1].data_src(), zen4[1].memory().unwrap().weight), (None, None));
}

#[test]
fn two_phases_add_up_to_their_known_totals() {
    let made = need!(corpus()).join("made");
    let mut totals = BTreeMap::<String, (u64, u64)>::new();
    for (sample, period) in samples(&made.join("ibs-two-phases.data"), Cpu::new(25, 17), 40) {
        let binary = if sample.ip().unwrap() < 0x80_0000 { "x" } else { "y" };
        for event in sample.events().iter() {
            let total = totals.entry(format!("{event},{binary}")).or_default();
            *total = (total.0 + 1, total.1 + period);
        }
    }
    let expected = std::fs::read_to_string(made.join("ibs-two-phases.csv")).unwrap();
    assert!(expected.lines().count() > 20);
    for line in expected.lines().skip(1) {
        let key = line.rsplitn(3, ',').last().unwrap();
        let (samples, period) = totals[key];
        assert_eq!(format!("{key},{samples},{period}"), line);
    }
}
