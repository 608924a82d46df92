//! Every kind of finding. `docs/findings.md` says what each one means.

/// Displays as its stable name, such as `cut-stacks`. Recordings store these names, so a kind that
/// the recorder writes is never renamed.
#[derive(Clone, Debug, PartialEq, Eq, strum::Display, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "kebab-case")]
pub enum Kind {
    // The file.
    Truncated,
    Unfinished,
    Corrupt,
    MalformedSamples,
    MalformedRecords,
    UnidentifiedSamples,
    UnknownRecords,
    UnknownFeatures,
    LargerAttr,
    AuxNotDecoded,
    OutOfOrder,
    // Samples that are missing.
    LostSamples,
    LostRecords,
    LostSideBand,
    LostInHardware,
    DroppedSamples,
    InexactLoss,
    Overwritten,
    SizeLimit,
    Throttled,
    Multiplexed,
    InvalidIbsSamples,
    MissingCallchains,
    // How it was recorded.
    SubstitutedEvent,
    ImpreciseEvent,
    FellBack,
    PreciseDumps,
    CoresLeftOut,
    UserOnly,
    ChangedRate,
    HardwareFilter,
    SplitGroup,
    ChildrenNotFollowed,
    DescendantsLeftOut,
    ThreadsLeftOut,
    ShortLivedThreads,
    NeverFires,
    CommandStatus,
    KernelHidden,
    NotCached,
    RuntimeNotDescribed,
    AccumulatedPeriods,
    InterruptsOff,
    Aliasing,
    SymbolNotFound,
    NotArmed,
    AmbiguousSymbol,
    PartlyWatched,
    ProgramsNotFollowed,
    HeapNotFollowed,
    // Waits.
    WaitsNotSeen,
    UnendedWaits,
    // The software PMU.
    SoftwarePmu,
    FewBursts,
    ShortBursts,
    UnsampledTime,
    ThreadsNotStopped,
    #[strum(serialize = "32-bit-threads")]
    NarrowThreads,
    ShortTransfer,
    PrivilegesWithheld,
    SoftwareBursts,
    SoftwareFullBursts,
    SoftwareEarlyEnd,
    SoftwareBranchEntries,
    SoftwareSystemCallStops,
    SoftwareSkippedTicks,
    SoftwareCpuNs,
    SoftwareStoppedNs,
    // Names, code and source.
    MissingBinary,
    StrippedBinary,
    StaleBinary,
    UnverifiedBinary,
    ReusedJitAddresses,
    DebuginfodFailed,
    NoCode,
    NoLineTable,
    MissingSource,
    SourceNewer,
    Skid,
    // Stacks.
    CutStacks,
    NotUnwound,
    ShortenedStacks,
    SkippedCallers,
    DoubtfulCallers,
    GuessedFrames,
    // Branches.
    BranchZeroed,
    BranchDuplicated,
    BranchWrongPath,
    BranchRangeBackward,
    BranchRangeUnmapped,
    BranchRangeImpossible,
    BranchFilter,
    BranchEventsMixed,
    BranchCodeUnknown,
    // Registers and rates.
    InterruptRegisters,
    InterruptCallers,
    RegistersAfterInstruction,
    KernelEntryRegisters,
    WeightedByCycles,
    FilteredRates,
    // What was asked for.
    NoSamples,
    NoStacks,
    NoBranches,
    NoValues,
    NotAccesses,
    FieldNotRecorded,
    AmbiguousField,
    UnavailableEvents,
    SeveralEvents,
    RepeatedInput,
    // Comparing.
    RenamedBinary,
    UnevenSymbols,
    UnmatchedEvents,
    DifferentLevels,
    TooFewSamples,
    // Rewriting and importing.
    Repaired,
    RecordsLeftOut,
    AuxLeftOut,
    MissingFormats,
    RenumberedPids,
    MixedBuilds,
    MixedKernels,
    MixedMachines,
    NotArchived,
    PebsBuffer,
    AssumedLoads,
    TscTime,
    /// A kind that another version of skidless stored in a recording.
    #[strum(default)]
    Other(String),
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use strum::VariantNames;

    use super::*;

    #[test]
    fn the_manual_lists_exactly_these_kinds() {
        let manual = include_str!("../../../docs/findings.md");
        let tables = manual.split_once("## Kinds").unwrap().1;
        let first_cells = tables.lines().filter_map(|line| line.split('|').nth(1));
        let listed = first_cells.flat_map(|cell| cell.split('`').skip(1).step_by(2));
        let known = Kind::VARIANTS.iter().copied().filter(|&name| name != "other");
        assert_eq!(BTreeSet::from_iter(listed), BTreeSet::from_iter(known));
    }

    #[test]
    fn a_kind_from_another_version_keeps_its_name() {
        assert_eq!("32-bit-threads".parse(), Ok(Kind::NarrowThreads));
        assert_eq!("next-year".parse::<Kind>().unwrap().to_string(), "next-year");
    }
}
