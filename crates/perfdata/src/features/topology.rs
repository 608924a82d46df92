//! The features that describe CPUs, memory nodes and caches. They are decoded only on request.

use super::{Features, number};
use crate::Malformed;
use crate::cursor::Cursor;

/// What is missing or malformed in the recording is empty. Sets of CPUs are written as in `0-3,8`.
#[derive(Clone, Debug, Default)]
pub struct Topology {
    pub sockets: Vec<String>,
    pub dies: Vec<String>,
    /// The CPUs of each core.
    pub threads: Vec<String>,
    pub cpus: Vec<Cpu>,
    pub nodes: Vec<MemoryNode>,
    pub caches: Vec<CpuCache>,
}

#[derive(Clone, Copy, Debug)]
pub struct Cpu {
    pub core: i32,
    pub die: Option<i32>,
    pub socket: i32,
}

#[derive(Clone, Debug)]
pub struct MemoryNode {
    pub number: u32,
    pub total_kib: u64,
    pub free_kib: u64,
    pub cpus: String,
}

#[derive(Clone, Debug)]
pub struct CpuCache {
    pub level: u32,
    /// `Data`, `Instruction` or `Unified`.
    pub kind: String,
    pub size: String,
    pub cpus: String,
}

impl Features {
    pub fn topology(&self) -> Topology {
        let data = |feature| Cursor::little(self.opaque.get(&feature).map_or(&[], |it| it));
        let mut topology = Topology {
            nodes: data(number::NUMA_TOPOLOGY).list(node).unwrap_or_default(),
            caches: caches(&mut data(number::CACHES)).unwrap_or_default(),
            ..Topology::default()
        };
        // Older recorders end the feature early, and what came before that stays.
        let available = self.cpu_count.map_or(0, |count| count.available);
        let _ = topology.read_cpus(&mut data(number::CPU_TOPOLOGY), available);
        topology
    }
}

impl Topology {
    fn read_cpus(&mut self, data: &mut Cursor<'_>, count: u32) -> Result<(), Malformed> {
        self.sockets = data.list(Cursor::string)?;
        self.threads = data.list(Cursor::string)?;
        let cpu = |_| Ok(Cpu { core: data.i32()?, die: None, socket: data.i32()? });
        self.cpus = (0..count).map(cpu).collect::<Result<_, Malformed>>()?;
        self.dies = data.list(Cursor::string)?;
        self.cpus.iter_mut().try_for_each(|cpu| data.i32().map(|die| cpu.die = Some(die)))
    }
}

fn node(data: &mut Cursor<'_>) -> Result<MemoryNode, Malformed> {
    let (number, total_kib, free_kib) = (data.u32()?, data.u64()?, data.u64()?);
    Ok(MemoryNode { number, total_kib, free_kib, cpus: data.string()? })
}

fn caches(data: &mut Cursor<'_>) -> Result<Vec<CpuCache>, Malformed> {
    let _version = data.u32()?;
    data.list(|cache| {
        let (level, _line_size_sets_and_ways) = (cache.u32()?, cache.take(12)?);
        Ok(CpuCache { level, kind: cache.string()?, size: cache.string()?, cpus: cache.string()? })
    })
}
