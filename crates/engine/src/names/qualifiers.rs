//! Choosing the fewest details that tell things of one name apart.

use std::collections::BTreeMap;

use foldhash::HashMap;

/// What a label tells a function apart from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Apart {
    /// The others of its binary, which is enough where the binary is shown too.
    InBinary,
    /// Those of other binaries as well.
    Everywhere,
}

/// Something that can differ between things of one name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Detail {
    Binary,
    Parameters,
    /// This many components from the end of the path.
    Path(usize),
    Line,
    /// The start of the hash that rustc gives to each instance of a generic function.
    Hash,
    /// Its place among the static functions of its name, where there is no debug information.
    Ordinal,
}

/// No path is cut to more components than this; then it is given whole.
const LONGEST_SUFFIX: usize = 12;

impl Detail {
    /// In the order in which they are tried. Lines and hashes change from one build to the next.
    pub fn all(across_builds: bool) -> Vec<Self> {
        let paths = (1..=LONGEST_SUFFIX).chain([usize::MAX]).map(Self::Path);
        let of_one_build = [Self::Line, Self::Hash].into_iter().filter(|_| !across_builds);
        let all = [Self::Binary, Self::Parameters].into_iter().chain(paths).chain(of_one_build);
        all.chain([Self::Ordinal]).collect()
    }
}

pub(super) trait Described {
    /// Its side in a comparison and its binary's name, and a number for the build of that binary.
    fn build(&self) -> ((usize, &str), u64);
    /// Equal for the parts and the clones of one function. It is cheap, unlike the details.
    fn signature(&self) -> &str;
    /// Two symbols that are spelled alike are never parts of one function.
    fn symbol(&self) -> &[u8];
    fn is_sampled(&self) -> bool;
    fn detail(&self, detail: Detail) -> Option<String>;
}

/// A thing's index, with its side and the place of its build among those of its binary. Things of
/// different sides or builds may be one thing, so only those that agree in both have to be told apart.
type Member = (usize, (usize, usize));

/// For each thing, the details that its label needs. Things with equal details are one thing.
///
/// What has samples of its own is told apart only from others that have. So it has the same label
/// whether or not a view also shows callers.
pub(super) fn choose(things: &[&impl Described], details: &[Detail]) -> Vec<Vec<Detail>> {
    let mut builds = Vec::from_iter(things.iter().map(|it| it.build()));
    builds.sort_unstable();
    builds.dedup();
    let number = |own: ((usize, &str), u64)| {
        let first = builds.partition_point(|it| it.0 < own.0);
        (own.0.0, builds.partition_point(|it| *it < own) - first)
    };
    let members = things.iter().map(|it| number(it.build())).enumerate().collect();
    let mut chosen = vec![Vec::new(); things.len()];
    let parts = split(things, members, details, &mut chosen);
    let has_samples = |part: &Vec<Member>| part.iter().any(|it| things[it.0].is_sampled());
    if !parts.iter().all(has_samples) {
        let sampled = Vec::from_iter(parts.into_iter().filter(has_samples).flatten());
        sampled.iter().for_each(|it| chosen[it.0].clear());
        split(things, sampled, details, &mut chosen);
    }
    chosen
}

/// Splits by the first detail that helps, and then splits each part. Gives the final parts.
fn split(
    things: &[&impl Described],
    members: Vec<Member>,
    details: &[Detail],
    chosen: &mut [Vec<Detail>],
) -> Vec<Vec<Member>> {
    let (mut signatures, mut symbols) = (HashMap::default(), HashMap::default());
    let clashes = members.iter().any(|&(index, build)| {
        let (signature, symbol) = (things[index].signature(), things[index].symbol());
        *signatures.entry(build).or_insert(signature) != signature
            || symbols.insert((build, symbol), ()).is_some()
    });
    for (tried, &detail) in details.iter().enumerate().filter(|_| clashes) {
        let values: Option<Vec<_>> = members.iter().map(|it| things[it.0].detail(detail)).collect();
        let Some(values) = values else { continue };
        let mut first = HashMap::default();
        if members
            .iter()
            .zip(&values)
            .all(|(it, value)| *first.entry(it.1).or_insert(value) == value)
        {
            continue;
        }
        let mut parts = BTreeMap::<_, Vec<_>>::new();
        for (&member, value) in members.iter().zip(values) {
            parts.entry(value).or_default().push(member);
            chosen[member.0].push(detail);
        }
        let rest = &details[tried + 1..];
        return parts.into_values().flat_map(|part| split(things, part, rest, chosen)).collect();
    }
    vec![members]
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A build, a signature, a path, and whether it has samples.
    struct Thing(u64, &'static str, &'static str, bool);

    impl Described for Thing {
        fn build(&self) -> ((usize, &str), u64) {
            ((0, "app"), self.0)
        }
        fn signature(&self) -> &str {
            self.1
        }
        fn symbol(&self) -> &[u8] {
            self.1.as_bytes()
        }
        fn is_sampled(&self) -> bool {
            self.3
        }
        fn detail(&self, detail: Detail) -> Option<String> {
            match detail {
                Detail::Parameters => Some(self.1.into()),
                Detail::Path(count) => Some(self.2.rsplit('/').take(count).collect()),
                _ => None,
            }
        }
    }

    fn chosen(things: &[Thing]) -> Vec<Vec<Detail>> {
        choose(&Vec::from_iter(things), &Detail::all(false))
    }

    #[test]
    fn each_gets_only_the_details_that_it_needs() {
        use Detail::{Parameters, Path};
        let things = [
            Thing(0, "f(int)", "/s/a/util.c", true),
            Thing(0, "f(int)", "/s/b/util.c", true),
            Thing(0, "f(int)", "/s/main.c", true),
            Thing(0, "f(char)", "/s/main.c", true),
        ];
        let in_folder = vec![Parameters, Path(1), Path(2)];
        let expected = [in_folder.clone(), in_folder, vec![Parameters, Path(1)], vec![Parameters]];
        assert_eq!(chosen(&things), expected);
    }

    #[test]
    fn a_function_in_two_builds_is_one_wherever_they_were_made() {
        let things = [Thing(1, "f", "/one/a.c", true), Thing(2, "f", "/two/moved.c", true)];
        assert_eq!(chosen(&things), [[], []]);
    }

    #[test]
    fn a_namesake_that_only_calls_leaves_the_sampled_one_its_name() {
        let things = [Thing(0, "f", "/a.c", true), Thing(0, "f", "/b.c", false)];
        assert_eq!(chosen(&things), [vec![], vec![Detail::Path(1)]]);
    }
}
