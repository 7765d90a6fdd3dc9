//! No module of the engine imports another that imports it, however indirectly.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;

type Imports = BTreeMap<String, BTreeSet<String>>;

fn sources(directory: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { sources(&path) } else { vec![path] }).collect()
}

/// A file without its comments and its tests.
fn code(path: &Path) -> String {
    let text = fs::read_to_string(path).unwrap();
    let end =
        Regex::new(r"#\[cfg\(test\)\][[:space:]]*(pub )?mod tests \{").unwrap().find(&text).map(|tests| tests.start());
    Regex::new("//.*").unwrap().replace_all(&text[..end.unwrap_or(text.len())], "").into()
}

/// The names that follow `prefix`, alone or first in each item of a list in braces.
fn names_after(prefix: &str, code: &str) -> Vec<String> {
    let path = Regex::new(&format!(r"(?:^|[^:[:word:]]){prefix}::(?:([[:word:]]+)|\{{([^;]*)\}})")).unwrap();
    let item = Regex::new(r"(?:^|,)[[:space:]]*([[:word:]]+)").unwrap();
    let lists = path.captures_iter(code).map(|found| found.get(1).or(found.get(2)).unwrap().as_str());
    lists.flat_map(|list| item.captures_iter(list).map(|name| name[1].to_owned())).collect()
}

/// What each child of the module in `directory` imports of the others, also through the re-exports of `root`.
fn imports(directory: &Path, root: &str, prefix: &str) -> Imports {
    let (mut defined_in, root_code) = (BTreeMap::new(), code(&directory.join(root)));
    for export in Regex::new(r"use ([[:word:]]+)::([^;]*);").unwrap().captures_iter(&root_code) {
        for name in export[2].split(|c: char| !c.is_alphanumeric() && c != '_') {
            defined_in.insert(name.to_owned(), export[1].to_owned());
        }
    }
    let files = sources(directory).into_iter().filter(|file| *file != directory.join(root));
    let paths: Vec<_> = files.map(|file| (file.strip_prefix(directory).unwrap().with_extension(""), file)).collect();
    let child_of = |path: &Path| path.iter().next().unwrap().to_str().unwrap().to_owned();
    let mut imports: Imports = paths.iter().map(|(path, _)| (child_of(path), BTreeSet::new())).collect();
    for (path, file) in &paths {
        let depth = path.iter().filter(|&part| part != "mod").count();
        let (child, code, parent) = (child_of(path), code(file), vec!["super"; depth].join("::"));
        for name in [names_after(prefix, &code), names_after(&parent, &code)].concat() {
            let imported = if imports.contains_key(&name) { Some(&name) } else { defined_in.get(&name) };
            if let Some(imported) = imported.filter(|&other| *other != child && imports.contains_key(other)) {
                imports.get_mut(&child).unwrap().insert(imported.clone());
            }
        }
    }
    imports
}

/// Takes away the modules that import none of the rest, or that none of the rest imports. What remains has a cycle.
fn tangled(mut imports: Imports) -> Imports {
    loop {
        let before = imports.clone();
        imports.retain(|module, imported| !imported.is_empty() && before.values().any(|other| other.contains(module)));
        for imported in imports.values_mut() {
            imported.retain(|other| before.contains_key(other));
        }
        if imports == before {
            return imports;
        }
    }
}

fn source_root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("src")
}

#[test]
fn the_modules_of_the_protocol_import_in_one_direction() {
    let imports = imports(&source_root().join("protocol"), "mod.rs", "crate::protocol");
    assert!(imports["participant"].contains("view_state") && imports["view_state"].contains("stream"));
    assert_eq!(tangled(imports), Imports::new());
}

#[test]
fn the_modules_of_the_crate_import_in_one_direction_and_the_protocol_imports_none() {
    let imports = imports(&source_root(), "lib.rs", "crate");
    assert!(imports["node"].contains("runtime") && imports["runtime"].contains("protocol"));
    assert_eq!(imports["protocol"], BTreeSet::new());
    assert_eq!(tangled(imports), Imports::new());
}

#[test]
fn a_cycle_is_found_among_other_imports() {
    let graph = |edges: &[(&str, &str)]| -> Imports {
        edges.iter().map(|&(from, to)| (from.to_owned(), BTreeSet::from([to.to_owned()]))).collect()
    };
    let cycle = [("b", "c"), ("c", "d"), ("d", "b")];
    assert_eq!(tangled(graph(&[&cycle[..], &[("a", "b"), ("e", "f")]].concat())), graph(&cycle));
}
