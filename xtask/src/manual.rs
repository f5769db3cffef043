//! Tests that the manual names only pages, files and tasks that exist.

use crate::Task;
use clap::Parser as _;
use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
use std::fs;
use std::path::{Path, PathBuf};
use toolchain::workspace;

#[derive(Default)]
struct Page {
    path: PathBuf,
    anchors: Vec<String>,
    links: Vec<String>,
    /// Each span of code, and each line of a block.
    code: Vec<String>,
}

impl Page {
    fn read(path: &Path) -> Self {
        let text = fs::read_to_string(path).unwrap();
        let mut page = Self { path: path.into(), ..Self::default() };
        let (mut heading, mut is_block) = (String::new(), false);
        for event in Parser::new_ext(&text, Options::ENABLE_TABLES) {
            match event {
                Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                    page.links.push(dest_url.into_string());
                }
                Event::Start(Tag::Heading { .. }) => heading.clear(),
                Event::End(TagEnd::Heading(_)) => page.anchors.push(anchor(&heading)),
                Event::Start(Tag::CodeBlock(_)) => is_block = true,
                Event::End(TagEnd::CodeBlock) => is_block = false,
                Event::Text(text) if is_block => page.code.extend(text.lines().map(String::from)),
                Event::Text(text) => heading += &text,
                Event::Code(text) => {
                    heading += &text;
                    page.code.push(text.into_string());
                }
                _ => {}
            }
        }
        page
    }

    fn leads_somewhere(&self, link: &str) -> bool {
        let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
        let path = if file.is_empty() { self.path.clone() } else { self.path.with_file_name(file) };
        link.starts_with("https://")
            || path.exists()
                && (anchor.is_empty() || Self::read(&path).anchors.iter().any(|it| it == anchor))
    }
}

/// As GitHub makes it.
fn anchor(heading: &str) -> String {
    let is_dropped = |c: char| !c.is_alphanumeric() && !" -_".contains(c);
    heading.to_lowercase().replace(is_dropped, "").replace(' ', "-")
}

fn pages() -> Vec<Page> {
    let docs = fs::read_dir(workspace().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let paths = docs.chain(["README.md", "CHANGELOG.md"].map(|name| workspace().join(name)));
    paths.filter(|path| path.extension() == Some("md".as_ref())).map(|it| Page::read(&it)).collect()
}

/// `judge` passes over the items that are not its concern.
#[track_caller]
fn assert_all(items: fn(&Page) -> &[String], judge: impl Fn(&Page, &str) -> Option<bool>) {
    let (mut right, mut wrong) = (0, Vec::new());
    for page in pages() {
        for item in items(&page) {
            match judge(&page, item) {
                Some(true) => right += 1,
                Some(false) => wrong.push(format!("{}: {item}", page.path.display())),
                None => {}
            }
        }
    }
    assert!(right > 0 && wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn every_link_leads_somewhere() {
    assert_all(|page| &page.links, |page, link| Some(page.leads_somewhere(link)));
}

#[test]
fn every_source_file_that_is_named_exists() {
    assert_all(
        |page| &page.code,
        |_, code| {
            let (top, _) = code.split_once('/')?;
            let is_source = code.ends_with(".rs") && !code.contains([' ', '*']);
            (is_source && workspace().join(top).is_dir()).then(|| workspace().join(code).exists())
        },
    );
}

#[test]
fn every_task_takes_the_arguments_shown() {
    assert_all(
        |page| &page.code,
        |_, code| {
            let words = shlex::split(code.strip_prefix("cargo ")?)?;
            let words = words.iter().filter(|word| !word.starts_with('['));
            code.starts_with("cargo xtask ").then(|| Task::try_parse_from(words).is_ok())
        },
    );
}
