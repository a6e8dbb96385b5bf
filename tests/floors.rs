//! The shape of the tree: imports only go down the floors of `docs/internals/architecture.md` and never in a circle, no
//! folder is crowded, `unsafe` is confined, and every page's code is run.

#[path = "support/imports.rs"]
mod imports;

use std::fs;
use std::path::{Path, PathBuf};

use imports::{Imports, in_circles};

const FLOORS: [&[&str]; 9] = [
    &["num"],
    &["memory", "rules", "shape"],
    &["prim"],
    &["device", "distributed"],
    &["plan", "store"],
    &["tape"],
    &["ops"],
    &["transform"],
    &["io", "nn", "optim", "check", "inspect", "active"],
];

/// These count as one file. A row's slope is a formula in other rows, written on a `Number`, which has a method for
/// every row; and a row holds the loops that are compiled from it. So none of them can come first.
const RULE_TABLE: [&str; 5] = ["rules::table", "rules::row", "rules::number", "rules::functors", "rules::symbol"];

/// Folders that tools fill.
const NOT_OURS: [&str; 6] = ["target", "corpus", "artifacts", "__pycache__", ".mypy_cache", ".venv"];

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

fn files(path: PathBuf) -> Vec<PathBuf> {
    if path.is_file() {
        return vec![path];
    }
    fs::read_dir(path).unwrap().flat_map(|entry| files(entry.unwrap().path())).collect()
}

/// The paths in `source` that may lead out of its module, each cut to its first name.
fn imports(source: &str, depth: usize) -> Vec<String> {
    let code: Vec<_> = source.lines().filter_map(|line| line.split("//").next()).collect();
    let (code, up_to_the_root) = (code.join("\n"), "super::".repeat(depth));
    let paths = ["crate::", &up_to_the_root].map(|start| code.split(start).skip(1));
    let name = |path: &str| path.chars().take_while(|c| c.is_alphanumeric() || *c == '_').collect();
    paths.into_iter().flatten().map(name).collect()
}

#[test]
fn imports_only_go_down() {
    let mut wrong = Vec::new();
    for (floor, modules) in FLOORS.iter().enumerate() {
        let allowed = FLOORS[..=floor].concat();
        for path in modules.iter().flat_map(|module| files(root().join("src").join(module))) {
            let depth = path.strip_prefix(root()).unwrap().iter().filter(|part| *part != "mod.rs").count() - 1;
            // A re-export at the root hides which floor a name is from, so only the exported macros may come from there.
            let mut names = imports(&fs::read_to_string(&path).unwrap(), depth);
            names.retain(|name| !allowed.contains(&name.as_str()) && !name.starts_with("__"));
            wrong.extend(names.iter().map(|name| format!("{} imports crate::{name}", path.display())));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn an_import_is_seen_however_it_is_written() {
    let source = "use crate::tape::Var; // crate::nn\nlet x = super::super::ops::f(super::near, $crate::Var);";
    assert_eq!(imports(source, 2), ["tape", "Var", "ops"]);
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    let (src, read) = (root().join("src"), |path| fs::read_to_string(path).unwrap());
    let name = |path: &Path| path.strip_prefix(&src).unwrap().display().to_string().replace('\\', "/");
    let is_rust = |path: &PathBuf| path.extension() == Some("rs".as_ref());
    let sources: Vec<_> =
        files(src.clone()).into_iter().filter(is_rust).map(|path| (name(&path), read(path))).collect();
    let pairs = Imports::read(sources.iter().map(|(name, text)| (name.as_str(), text.as_str()))).pairs();
    assert!(pairs.contains(&("nn::linear".into(), "tape::node".into())), "re-exports are followed");
    let unit = |module: String| {
        let is_inside = |part: &&str| module == *part || module.starts_with(&format!("{part}::"));
        if RULE_TABLE.iter().any(is_inside) { "the rule table".into() } else { module }
    };
    let pairs = pairs.into_iter().map(|(from, to)| (unit(from), unit(to))).filter(|(from, to)| from != to);
    let wrong = in_circles(&pairs.collect());
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn no_folder_has_more_than_16_files() {
    fn crowded(folder: &Path) -> Vec<PathBuf> {
        let entries = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
        let (folders, files): (Vec<_>, Vec<_>) = entries.partition(|path| path.is_dir());
        let is_ours = |path: &&PathBuf| !NOT_OURS.iter().any(|name| path.ends_with(name));
        let below = folders.iter().filter(is_ours).flat_map(|folder| crowded(folder));
        below.chain((files.len() > 16).then(|| folder.into())).collect()
    }
    let parts = ["benches", "docs", "examples", "fuzz", "src", "tests", "tools"].map(|name| root().join(name));
    let wrong: Vec<_> = parts.iter().filter(|part| part.is_dir()).flat_map(|part| crowded(part)).collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn at_most_20_files_may_use_unsafe() {
    assert!(include_str!("../src/lib.rs").contains("\n#![deny(unsafe_code)]"));
    let mut exempt = Vec::new();
    for path in files(root().join("src")) {
        let text = fs::read_to_string(&path).unwrap().replace("#![deny(unsafe_code)]", "");
        if text.contains("unsafe_code") {
            // The exemption of a file would extend to the files of its submodules.
            let has_submodule =
                text.lines().any(|line| line.split(' ').any(|word| word == "mod") && line.ends_with(';'));
            assert!(!has_submodule, "{} exempts its submodules", path.display());
            exempt.push(path);
        }
    }
    assert!((1..=20).contains(&exempt.len()), "{exempt:#?}");
}

#[test]
fn every_module_has_a_floor() {
    for entry in fs::read_dir(root().join("src")).unwrap() {
        let name = entry.unwrap().file_name().into_string().unwrap();
        assert!(
            FLOORS.concat().contains(&name.as_str()) || ["lib.rs", "prelude.rs"].contains(&name.as_str()),
            "{name}"
        );
    }
}

#[test]
fn every_page_is_in_the_readme_and_has_its_code_run() {
    for path in files(root().join("docs")).into_iter().filter(|path| path.extension() == Some("md".as_ref())) {
        let page = path.strip_prefix(root()).unwrap().with_extension("").display().to_string().replace('\\', "/");
        assert!(include_str!("../README.md").contains(&format!("({page}.md)")), "list {page} in the README");
        let has_code = fs::read_to_string(path).unwrap().contains("```rust");
        assert!(!has_code || include_str!("../src/lib.rs").contains(&format!("{page:?}")), "add {page} to `manual`");
    }
}
