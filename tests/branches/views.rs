use serde_json::Value;
use skidless_perfdata::BranchFilter;
use skidless_testkit::need;

use crate::rig::{Stepped, line_with, number, rows, skidless};

fn column(rows: &[&Value], name: &str) -> Vec<f64> {
    rows.iter().map(|row| number(row, name)).collect()
}

#[test]
fn the_views_give_the_counts_that_the_source_dictates() {
    // Without optimisation, a loop is entered at its end and tests once more than it turns.
    for (flags, trips) in [("-O0", [8.0, 4.0]), ("-O1", [7.0, 3.0]), ("-O2 -no-pie", [7.0, 3.0])] {
        let stepped = need!(Stepped::new("gcc", flags)).without_types().recorded();
        let views = stepped.scratch.json("branches");

        for (text, executions, hits) in [("one in four", 400.0, 25.0), ("one in five", 100.0, 20.0)]
        {
            let branch = rows(&views["conditionals"], "srcline", &line_with(text))[0];
            assert_eq!(number(branch, "executions"), executions, "{flags}");
            // The compiler chooses which outcome is the jump.
            assert!([hits, executions - hits].contains(&number(branch, "taken")), "{branch}");
        }

        let loops = rows(&views["loops"], "sym", "nest");
        assert_eq!(column(&loops, "trips"), trips, "{flags}");
        assert_eq!(column(&loops, "visits"), [300.0, 100.0], "{flags}");
        assert_eq!(column(&loops, "depth"), [2.0, 1.0], "{flags}");

        // An entry that two stacks share counts twice.
        let is_about = |count: f64, truth: f64| (truth..=truth * 1.2).contains(&count);
        let targets = rows(&views["indirect"], "sym", "dispatch");
        assert_eq!(
            targets.iter().map(|it| &it["target_sym"]).collect::<Vec<_>>(),
            ["usual", "seldom"]
        );
        assert!((number(targets[0], "percent") - 70.0).abs() < 3.0, "{targets:?}");
        assert!((number(targets[1], "missed_percent") - 33.3).abs() < 6.0, "{targets:?}");
        let callers = rows(&views["calls"], "callee", "choose");
        assert_eq!(callers.iter().map(|it| &it["caller"]).collect::<Vec<_>>(), ["nest", "main"]);
        assert!(is_about(number(callers[0], "count"), 300.0), "{callers:?}");
        assert!(rows(&views["calls"], "callee", "main").is_empty(), "a return is no call");

        let hottest = &views["blocks"][0];
        assert_eq!(
            (&hottest["sym"], number(hottest, "executions")),
            (&"nest".into(), 300.0 * trips[0])
        );
        for block in views["blocks"].as_array().unwrap() {
            assert_eq!(number(block, "cycles"), number(block, "instructions"), "{block}");
        }
        assert!(views["paths"][0]["path"].as_str().unwrap().starts_with("nest "));
    }
}

#[test]
fn annotate_shows_executions_and_taken_rates() {
    let stepped = need!(Stepped::new("gcc", "-O0")).without_types().recorded();
    let listing = stepped.scratch.json("annotate choose");
    assert_eq!(listing[0]["executions"], 400);
    assert_eq!(rows(&listing, "instruction", "call   rare")[0]["executions"], 25);
    let rates = listing.as_array().unwrap().iter().filter_map(|row| row["taken_percent"].as_f64());
    assert_eq!(rates.collect::<Vec<_>>(), [93.75]);
    let text = skidless(&stepped.scratch, "annotate choose").ok().stdout;
    assert!(text.lines().any(|line| line.contains("93.8%") && line.contains("jne")), "{text}");
}

#[test]
fn a_missing_binary_leaves_addresses() {
    let stepped = need!(Stepped::new("gcc", "-O1")).without_types().recorded();
    let whole = stepped.scratch.json("branches");
    std::fs::remove_file(stepped.scratch.path("branchy")).unwrap();
    skidless(&stepped.scratch, "branches").says(0, &["limited to addresses", "no names for"]);
    let bare = stepped.scratch.json("branches");
    // In this layout, file offsets are addresses.
    for (view, columns) in
        [("conditionals", ["taken", "executions"]), ("loops", ["trips", "visits"])]
    {
        assert_eq!(bare[view][0]["sym"], Value::Null);
        for column in columns.into_iter().chain(["address"]) {
            assert_eq!(bare[view][0][column], whole[view][0][column], "{view}");
        }
    }
}

#[test]
fn recorded_types_stand_in_for_the_binary() {
    let stepped = need!(Stepped::new("gcc", "-O1")).recorded();
    let counts = |views: &Value| -> Vec<f64> {
        column(&rows(&views["indirect"], "dso", "branchy"), "count")
    };
    let whole = stepped.scratch.json("branches");
    std::fs::remove_file(stepped.scratch.path("branchy")).unwrap();
    assert!(counts(&whole).len() >= 2);
    assert_eq!(counts(&stepped.scratch.json("branches")), counts(&whole));
    let types = stepped.scratch.json("report --sort branch_type");
    assert_eq!(types[0]["branch_type"], "COND");
}

#[test]
fn filtered_stacks_give_calls_and_no_blocks() {
    let mut stepped = need!(Stepped::new("gcc", "-O1"));
    stepped.branches.retain(|branch| matches!(branch.flags.kind(), 4 | 5));
    stepped.filter = BranchFilter::ANY_CALL;
    let stepped = stepped.recorded();
    skidless(&stepped.scratch, "branches").says(0, &["-j any"]);
    let views = stepped.scratch.json("branches");
    assert_eq!(views["calls"][0]["callee"], "choose");
    assert_eq!(views["blocks"], Value::Array(Vec::new()));
    skidless(&stepped.scratch, "branches --format csv --view loops,calls").says(2, &["one --view"]);
}

#[test]
fn report_groups_entries_by_their_ends() {
    let stepped = need!(Stepped::new("gcc", "-O1")).recorded();
    let stacks = stepped.stacks();
    let table = stepped.scratch.json("report --sort mispredict");
    let missed = stacks.iter().flatten().filter(|it| it.flags.mispredicted() == Some(true));
    assert_eq!(rows(&table, "mispredict", "Y")[0]["samples"], missed.count());
    let filtered = stepped.scratch.json(r#"report --sort mispredict --where mispredict=="Y""#);
    assert_eq!(filtered[0]["samples"], rows(&table, "mispredict", "Y")[0]["samples"]);
    assert_eq!(filtered[0]["percent"], 100.0);
    let table = stepped.scratch.json("report --no-branch-stack --sort comm");
    assert_eq!(table[0]["samples"], stacks.len());
    let table = stepped.scratch.json("report -b --sort symbol_to,symbol_from,symoff_from");
    let call = rows(&table, "symbol_to", "rare")[0];
    assert_eq!(call["symbol_from"], "choose");
    assert!(call["symoff_from"].as_str().unwrap().starts_with("choose+0x"));
    skidless(&stepped.scratch, "report -b --children").says(2, &["no callers"]);
}
