//! The crates that we would publish. `cargo xtask rehearse` installs them, which takes minutes.

use crate::dist;
use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};
use std::process::Command;
use toolchain::{Member, Run, members, workspace};

/// The files that cargo would put in its package.
fn listing(member: &Member) -> BTreeSet<PathBuf> {
    let mut list = Command::new(env!("CARGO"));
    list.args(["package", "--list", "--allow-dirty", "--offline"]).current_dir(&member.folder);
    list.read().unwrap().lines().map(|file| member.folder.join(file)).collect()
}

fn without_dots(path: &Path) -> PathBuf {
    path.components().fold(PathBuf::new(), |path, component| match component {
        Component::ParentDir => path.parent().unwrap().into(),
        _ => path.join(component),
    })
}

#[test]
fn each_holds_its_licences_the_readme_and_every_file_that_its_build_reads() {
    // Cargo's list of the command's inputs has the library's too, since build.rs names them. Each
    // path starts at the crate that read it, whatever `..` follows.
    let rule = std::fs::read_to_string(dist::path("../release/bellpull.d")).unwrap();
    let words = rule.trim().replace("\\ ", "\0");
    let inputs =
        Vec::from_iter(words.split(' ').map(|word| PathBuf::from(word.replace('\0', " "))));

    let members = members().unwrap();
    let reader = |input: &Path| {
        let holders = members.iter().filter(|member| input.starts_with(&member.folder));
        holders.map(|member| &member.folder).max()
    };
    for member in members.iter().filter(|member| member.is_published) {
        let read = inputs.iter().filter(|input| reader(input) == Some(&member.folder));
        let mut needed = BTreeSet::from_iter(read.map(|input| without_dots(input)));
        let source = member.folder.join("src");
        assert!(needed.iter().any(|input| input.starts_with(&source)), "{} is unused", member.name);
        needed.extend(
            ["LICENSE-APACHE", "LICENSE-MIT", "README.md"].map(|it| member.folder.join(it)),
        );
        let listing = listing(member);
        let missing =
            needed.difference(&listing).map(|path| path.strip_prefix(workspace()).unwrap());
        let missing = Vec::from_iter(missing);
        assert!(missing.is_empty(), "{} would lack {missing:?}", member.name);
    }
}
