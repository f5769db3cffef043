//! docs/compatibility.md gives the state of every symbol. `BELLPULL_BLESS=1` rewrites that part.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::fs;
use toolchain::workspace;

const HEADING: &str = "## Every symbol\n";

fn read(path: &str) -> String {
    fs::read_to_string(workspace().join(path)).unwrap()
}

/// The names in unsupported.rs, each with the comment that heads its group.
fn refused() -> BTreeMap<String, String> {
    let source = read("hip/src/unsupported.rs");
    let (_, lists) = source.split_once("\nunsupported! {").unwrap();
    let (mut refused, mut reason) = (BTreeMap::new(), "");
    for line in lists.lines().map(str::trim) {
        if let Some(comment) = line.strip_prefix("// ") {
            reason = comment.trim_end_matches('.');
        } else if !line.is_empty() && line.chars().all(|c| c.is_alphanumeric() || c == '_') {
            assert!(!reason.is_empty(), "{line} has no reason");
            refused.insert(line.into(), reason.into());
        }
    }
    refused
}

fn section() -> String {
    let lists = [6, 7].map(|major| read(&format!("hip/exports/{major}.txt")));
    let [six, seven]: [BTreeSet<_>; 2] = lists
        .each_ref()
        .map(|list| list.lines().map(|line| line.split_once('@').unwrap().0).collect());
    let refused = refused();
    let count = |names: &BTreeSet<&str>| {
        let working = names.iter().filter(|&&name| !refused.contains_key(name)).count();
        format!("{working} of {}", names.len())
    };
    let mut text = format!(
        "{HEADING}\nThis section is generated from `hip/exports` and `hip/src/unsupported.rs`, by\n\
         `BELLPULL_BLESS=1 cargo test -p bellpull-tests compatibility`. In `.so.7`, {} symbols work,\n\
         and in `.so.6`, {}. A ⁶ or ⁷ marks a name that only one of them has.\n",
        count(&seven),
        count(&six),
    );

    let mut states = BTreeMap::<String, Vec<String>>::new();
    for &name in six.union(&seven) {
        let state = match refused.get(name) {
            Some(reason) => format!("Refused. {reason}"),
            None if name.starts_with("hiprtc") => "Passed on to AMD's libhiprtc".into(),
            None => "Implemented".into(),
        };
        let mark = match [&six, &seven].map(|names| names.contains(name)) {
            [true, false] => "⁶",
            [false, true] => "⁷",
            _ => "",
        };
        states.entry(state).or_default().push(format!("`{name}`{mark}"));
    }
    for (state, names) in states.iter().rev() {
        write!(text, "\n### {state} ({})\n\n", names.len()).unwrap();
        names.chunks(4).for_each(|line| writeln!(text, "{}", line.join(" ")).unwrap());
    }
    text
}

#[test]
fn the_list_of_symbols_is_current() {
    let (path, page) = ("docs/compatibility.md", read("docs/compatibility.md"));
    let current = page.split_once(HEADING).unwrap().0.to_owned() + &section();
    if std::env::var_os("BELLPULL_BLESS").is_some() {
        fs::write(workspace().join(path), current).unwrap();
    } else {
        assert!(page == current, "{path} is out of date: run this test with BELLPULL_BLESS=1");
    }
}
