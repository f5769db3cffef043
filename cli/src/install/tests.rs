use super::*;
use std::collections::BTreeMap;
use std::os::unix::{ffi::OsStrExt, fs::symlink};

fn text(path: &str, text: &'static str) -> (PathBuf, Contents) {
    (path.into(), Contents::Data(text.as_bytes().into()))
}

fn release(version: &'static str, extra: &str) -> Files {
    let link = ("lib/libamdhip64.so".into(), Contents::Link("libamdhip64.so.7"));
    vec![text("lib/libamdhip64.so.7", version), link, text(extra, version)]
}

/// All that is under `folder`, with each file's text or each link's target.
fn tree(folder: &Path) -> BTreeMap<PathBuf, String> {
    let mut found = BTreeMap::new();
    for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
        let (path, kind) = (entry.path(), entry.file_type().unwrap());
        if kind.is_dir() {
            found.extend(tree(&path));
        }
        let target = fs::read_link(&path).map(|target| format!("-> {target:?}"));
        found
            .insert(path.clone(), target.or_else(|_| fs::read_to_string(path)).unwrap_or_default());
    }
    found
}

fn put(path: PathBuf, text: &str) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, text).unwrap();
}

/// In the folder `prefix` of a root that `prepare` has filled, an install fails and changes nothing.
#[track_caller]
fn is_refused(message: &str, prepare: impl FnOnce(&Path, &Path)) {
    let root = tempfile::tempdir().unwrap();
    let prefix = root.path().join("prefix");
    prepare(root.path(), &prefix);
    let before = tree(root.path());
    let error = install(&prefix, &release("new", "share/doc/new")).unwrap_err();
    assert!(format!("{error:#}").contains(message), "{error:#}");
    assert_eq!(tree(root.path()), before);
}

#[test]
fn an_upgrade_replaces_and_removes_only_our_own_files() {
    let root = tempfile::tempdir().unwrap();
    let at = |path| root.path().join(path);
    put(at("lib/libz.so"), "theirs");
    symlink("lib", at("lib64")).unwrap();
    let mut old = release("old", "lib/libamdhip64.so.5");
    old.push(text("share/edited", "old"));
    install(root.path(), &old).unwrap();
    put(at("share/edited"), "theirs");
    let in_use = fs::File::open(at("lib/libamdhip64.so.7")).unwrap();

    for _ in 0..2 {
        install(root.path(), &release("new", "share/new")).unwrap();
    }
    let read = |path| fs::read_to_string(at(path)).unwrap_or_default();
    let paths =
        ["lib/libamdhip64.so", "share/new", "lib/libamdhip64.so.5", "lib/libz.so", "share/edited"];
    assert_eq!(paths.map(read), ["new", "new", "", "theirs", "theirs"]);
    assert_eq!(std::io::read_to_string(in_use).unwrap(), "old");
    assert_eq!(read(RECORD).lines().count(), 1 + 3);
    assert!(!format!("{:?}", tree(root.path())).contains(".bellpull-"));
}

/// Users keep this list, so its text here must never change.
#[test]
fn the_first_format_of_the_list_is_upgraded() {
    let root = tempfile::tempdir().unwrap();
    let at = |path| root.path().join(path);
    put(at("lib/libamdhip64.so.7"), "old");
    put(at("share/an old file"), "old");
    symlink("libamdhip64.so.7", at("lib/libamdhip64.so")).unwrap();
    let list = "# The files of `bellpull install`. It replaces only those that still match.
link:16:93000e84 lib/libamdhip64.so
file:3:3f5dd4e5 lib/libamdhip64.so.7
file:3:3f5dd4e5 share/an old file
";
    put(at("share/bellpull/installed"), list);
    install(root.path(), &release("new", "share/new")).unwrap();
    assert_eq!(fs::read_to_string(at("lib/libamdhip64.so")).unwrap(), "new");
    assert!(!at("share/an old file").exists());
}

#[test]
fn rocm_is_refused_wherever_it_keeps_its_runtime() {
    for library in [
        "lib/libamdhip64.so.7.2.70204",
        "lib64/libamdhip64.so.7",
        "lib/x86_64-linux-gnu/libamdhip64.so.5",
        "lib/libhsa-runtime64.so.1",
    ] {
        is_refused(library, |_, prefix| put(prefix.join(library), "AMD's"));
    }
    for linked in ["", "lib"] {
        is_refused("holds ROCm", |root, prefix| {
            put(root.join("rocm/lib/libamdhip64.so.6"), "AMD's");
            let link = PathBuf::from_iter(prefix.join(linked).components());
            fs::create_dir_all(link.parent().unwrap()).unwrap();
            symlink(root.join("rocm").join(linked), link).unwrap();
        });
    }
}

#[test]
fn nothing_that_is_not_ours_is_replaced() {
    const MESSAGE: &str = "libamdhip64.so.7\" is not as `bellpull install` left it";
    let library = |prefix: &Path| prefix.join("lib/libamdhip64.so.7");
    is_refused(MESSAGE, |_, prefix| put(library(prefix), "AMD's"));
    is_refused(MESSAGE, |_, prefix| put(library(prefix).join("folder"), ""));
    for target in ["rocm.so", "nothing"] {
        is_refused(MESSAGE, |root, prefix| {
            put(root.join("rocm.so"), "new");
            fs::create_dir_all(prefix.join("lib")).unwrap();
            symlink(root.join(target), library(prefix)).unwrap();
        });
    }
    is_refused(MESSAGE, |_, prefix| {
        install(prefix, &release("old", "share/old")).unwrap();
        put(library(prefix), "AMD");
    });
    is_refused("not a list of ours", |_, prefix| put(prefix.join(RECORD), "notes"));
    is_refused("not a list of ours", |_, prefix| {
        put(prefix.join(RECORD), &Record::of(&vec![text("../outside", "")]).to_string());
    });
}

#[test]
fn a_failure_at_any_point_leaves_the_earlier_install() {
    is_refused("File exists", |_, prefix| put(prefix.into(), "a file"));
    is_refused("cannot write \"share/doc/new\"", |_, prefix| {
        install(prefix, &release("old", "share/old")).unwrap();
        symlink("nowhere", prefix.join("share/doc")).unwrap();
    });

    let root = tempfile::tempdir().unwrap();
    install(root.path(), &release("old", "share/old")).unwrap();
    let before = tree(root.path());
    let mut transaction = Transaction::begin(root.path()).unwrap();
    transaction.remove("share/old".as_ref()).unwrap();
    for (path, contents) in release("new", "a/b/new").iter().chain([&text("last", "")]) {
        transaction.write(path, contents).unwrap();
    }
    fs::remove_file(root.path().join(".last.bellpull-new")).unwrap();
    transaction.commit().unwrap_err();
    assert_eq!(tree(root.path()), before);
}

#[test]
fn an_install_that_was_killed_half_way_can_be_upgraded() {
    let root = tempfile::tempdir().unwrap();
    install(root.path(), &release("first", "share/file")).unwrap();
    install(root.path(), &release("second", "share/file")).unwrap();
    put(root.path().join("share/file"), "first");
    put(root.path().join("share/.file.bellpull-new"), "second");
    install(root.path(), &release("third", "share/file")).unwrap();
    assert_eq!(fs::read_to_string(root.path().join("share/file")).unwrap(), "third");
    assert!(!root.path().join("share/.file.bellpull-new").exists());
}

#[test]
fn a_name_that_tools_would_misread_is_refused() {
    let root = tempfile::tempdir().unwrap();
    for byte in b":;,$#'()\\\"`*?[]<>|\n\t\xff" {
        let prefix = root.path().join(std::ffi::OsStr::from_bytes(&[b'a', *byte]));
        let error = install(&prefix, &release("new", "share/new")).unwrap_err();
        assert!(error.to_string().starts_with("its name "), "{error}");
    }
    assert!(tree(root.path()).is_empty());
}
