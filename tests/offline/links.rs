//! Every link of the manual leads somewhere, and so does every page that the code names.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use regex::Regex;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// The files at or under these paths of the repository.
fn files(paths: &[&str]) -> Vec<PathBuf> {
    let (mut found, mut left) = (Vec::new(), Vec::from_iter(paths.iter().map(|path| Path::new(ROOT).join(path))));
    while let Some(path) = left.pop() {
        match path.read_dir() {
            Ok(entries) => left.extend(entries.map(|entry| entry.unwrap().path())),
            Err(_) => found.push(path),
        }
    }
    found
}

fn pages() -> Vec<PathBuf> {
    let mut pages = files(&["README.md", "CHANGELOG.md", "docs"]);
    pages.retain(|path| path.extension().is_some_and(|extension| extension == "md"));
    pages
}

/// A page without its blocks of code.
fn prose(page: &Path) -> String {
    std::fs::read_to_string(page).unwrap().split("```").step_by(2).collect()
}

/// The anchors that GitHub gives a page's headings.
fn anchors(page: &Path) -> BTreeSet<String> {
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        words.chars().filter(|char| char.is_alphanumeric() || "-_".contains(*char)).collect()
    };
    prose(page).lines().filter(|line| line.starts_with('#')).map(anchor).collect()
}

/// The file that a link leads to, if that exists and has the link's anchor.
fn follow(page: &Path, link: &str) -> Option<PathBuf> {
    let (path, anchor) = link.split_once('#').map_or((link, None), |(path, anchor)| (path, Some(anchor)));
    let target = if path.is_empty() { page.to_owned() } else { page.parent()?.join(path) }.canonicalize().ok()?;
    anchor.is_none_or(|anchor| anchors(&target).contains(anchor)).then_some(target)
}

/// The page's links within the repository.
fn links(page: &Path) -> Vec<String> {
    let (link, prose) = (Regex::new(r"\]\(([^)]+)\)").unwrap(), prose(page));
    link.captures_iter(&prose).map(|found| found[1].to_owned()).filter(|link| !link.contains("://")).collect()
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let all =
        Vec::from_iter(pages().into_iter().flat_map(|page| links(&page).into_iter().map(move |it| (page.clone(), it))));
    assert!(all.len() > 100);
    let broken = Vec::from_iter(all.iter().filter(|(page, link)| follow(page, link).is_none()));
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn the_readme_links_every_page() {
    let readme = Path::new(ROOT).join("README.md");
    let linked = BTreeSet::from_iter(links(&readme).iter().filter_map(|link| follow(&readme, link)));
    for page in pages().iter().filter(|page| **page != readme) {
        assert!(linked.contains(&page.canonicalize().unwrap()), "{}", page.display());
    }
}

#[test]
fn every_page_that_the_code_names_exists() {
    let (mention, readme) =
        (Regex::new(r"\bdocs/[\w/-]+\.(?:md|toml)(?:#[\w-]+)?").unwrap(), Path::new(ROOT).join("README.md"));
    let mut mentions = 0;
    for file in files(&["src", "tests", "themes"]) {
        // Compiled Python is not text.
        let text = std::fs::read_to_string(&file).unwrap_or_default();
        for path in mention.find_iter(&text).map(|found| found.as_str()) {
            assert!(follow(&readme, path).is_some(), "{} names {path}", file.display());
            mentions += 1;
        }
    }
    assert!(mentions > 5);
}
