//! Each module uses only those on the floors below it, as docs/architecture.md draws them.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use proc_macro2::{TokenStream, TokenTree};

/// Lowest first. Modules on one floor may use each other.
const FLOORS: [&[&str]; 10] = [
    &["error"],
    &["layout", "types"],
    &["program"],
    &["plan"],
    &["runtime"],
    &["tensor"],
    &["expr"],
    &["launch"],
    &["ops"],
    &["interop"],
];

/// Any floor may add methods to a stream or a device, and calling one needs no import. These are the names that
/// such a receiver has.
const RECEIVERS: [&str; 5] = ["self", "stream", "helper", "recorder", "device"];

fn floor(module: &str) -> usize {
    let floor = FLOORS.iter().position(|modules| modules.contains(&module));
    floor.unwrap_or_else(|| panic!("give `{module}` a place in FLOORS"))
}

/// The words and punctuation of Rust source, without its comments and literals.
fn tokens(source: TokenStream) -> Vec<String> {
    let flatten = |tree| match tree {
        TokenTree::Group(group) => [vec!["(".into()], tokens(group.stream()), vec![")".into()]].concat(),
        TokenTree::Literal(_) => Vec::new(),
        word => vec![word.to_string()],
    };
    source.into_iter().flat_map(flatten).collect()
}

/// The names in the path or the `use` tree that starts `tokens`, that come straight after `crate::`.
fn first_names(tokens: &[String]) -> Vec<&str> {
    let (mut names, mut depth, mut starts_path) = (Vec::new(), 0, true);
    for token in tokens {
        match token.as_str() {
            "(" => depth += 1,
            ")" => depth -= 1,
            "," => starts_path = depth == 1,
            name if starts_path => {
                names.push(name);
                starts_path = false;
            }
            _ => {}
        }
        if depth == 0 {
            break;
        }
    }
    names
}

/// Each use of a higher floor. `files` are paths within `src`, with their text.
fn upward_uses(files: &[(String, String)]) -> BTreeSet<String> {
    let module_of = |path: &str| path.split(['/', '.']).next().unwrap().to_owned();
    let files: Vec<_> =
        files.iter().map(|(path, text)| (path, module_of(path), tokens(text.parse().unwrap()))).collect();
    let (root, files): (Vec<_>, Vec<_>) = files.iter().partition(|(_, module, _)| module == "lib");

    // The floor of each module and of each name that the root exports, and the lowest that defines a function
    // with the name of each method of `Stream` and `Device`.
    let mut names: BTreeMap<&str, usize> =
        files.iter().map(|(_, module, _)| (&**module, floor(module))).collect();
    for item in root[0].2.split(|token| token == ";") {
        let path = item.iter().position(|token| token == "use").map_or(&[][..], |at| &item[at + 1..]);
        if let Some(&floor) = path.first().and_then(|module| names.get(&**module)) {
            names.extend(path.iter().map(|name| (&**name, floor)));
        }
    }
    let (mut functions, mut methods) = (BTreeMap::<&str, usize>::new(), BTreeSet::new());
    for (_, module, tokens) in &files {
        let mut extends_runtime = false;
        for [before, word, name] in tokens.windows(3).map(|three| [0, 1, 2].map(|at| &*three[at])) {
            if word == "impl" && [")", ";"].contains(&before) {
                extends_runtime = ["Stream", "Device"].contains(&name);
            } else if word == "fn" {
                let lowest = functions.entry(name).or_insert(usize::MAX);
                *lowest = floor(module).min(*lowest);
                methods.extend(extends_runtime.then_some(name));
            }
        }
    }
    functions.retain(|name, _| methods.contains(name));

    let mut found = BTreeSet::new();
    for (path, module, tokens) in &files {
        let is_above = |floors: &BTreeMap<&str, usize>, name: &str| floors.get(name) > Some(&floor(module));
        // From a file this deep, this many `super`s lead to the root.
        let depth = path.trim_end_matches("/mod.rs").split('/').count();
        let to_root = ["super", ":", ":"].repeat(depth);
        for at in 0..tokens.len() {
            let rest = &tokens[at..];
            let starts_with = |prefix: &[&str]| rest.iter().take(prefix.len()).eq(prefix);
            let root = [&["crate", ":", ":"][..], &to_root].into_iter().find(|prefix| starts_with(prefix));
            let mut used = root.map_or(Vec::new(), |prefix| first_names(&rest[prefix.len()..]));
            used.retain(|name| is_above(&names, name));
            if let [receiver, dot, method, next, ..] = rest
                && RECEIVERS.contains(&&**receiver)
                && dot == "."
                && next == "("
                && is_above(&functions, method)
            {
                used.push(method);
            }
            found.extend(used.iter().map(|name| format!("{path} uses {name}")));
        }
    }
    found
}

fn read_sources(folder: &Path, prefix: &str) -> Vec<(String, String)> {
    let read = |entry: std::io::Result<fs::DirEntry>| {
        let path = entry.unwrap().path();
        let name = format!("{prefix}{}", path.file_name().unwrap().display());
        match path.is_dir() {
            true => read_sources(&path, &format!("{name}/")),
            false => vec![(name, fs::read_to_string(path).unwrap())],
        }
    };
    fs::read_dir(folder).unwrap().flat_map(read).collect()
}

fn library() -> Vec<(String, String)> {
    let mut files = read_sources(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), "");
    // A module's tests may drive it from above.
    files.retain(|(path, _)| path.ends_with(".rs") && !path.ends_with("/tests.rs"));
    files
}

#[test]
fn no_module_reaches_up_a_floor() {
    assert_eq!(upward_uses(&library()), BTreeSet::new());
}

#[test]
fn each_way_of_reaching_up_is_seen() {
    let source = "
        use crate::{Layout, ops::{a, b}, Tensor};
        use super::super::launch::Operands;
        /// A comment may name [`crate::Loan`].
        fn clear(stream: &Stream, _: crate::Op) { stream.zeros(1); stream.synchronize(); }";
    let files = [library(), vec![("runtime/new.rs".into(), source.into())]].concat();
    let expected =
        ["ops", "Tensor", "launch", "Op", "zeros"].map(|name| format!("runtime/new.rs uses {name}"));
    assert_eq!(upward_uses(&files), expected.into());
}
