//! Which folder of `src/` may import which. `docs/architecture.md` gives the reasons.

use std::path::{Path, PathBuf};

/// From the top down. A folder imports only from the layers below its own, and from the utilities:
/// the files that are directly in `src/`. Those import only each other.
const LAYERS: [&[&str]; 14] = [
    &["cli"],
    &["http", "redis", "mint", "client"],
    &["service", "listener"],
    &["report", "doctor"],
    &["node"],
    &["admin", "issuer", "config"],
    &["recovery", "replication"],
    &["catalog"],
    &["snowflake", "sequence", "ledger"],
    &["counter"],
    &["lane"],
    &["witness"],
    &["tag", "fitness"],
    &["store", "segment", "number"],
];

/// The types that the crate's root exports, and the folders that they come from.
const EXPORTS: [(&str, &str); 5] = [
    ("Config", "config"),
    ("Handle", "mint"),
    ("Mint", "mint"),
    ("Reset", "number"),
    ("TagSpec", "tag"),
];

/// Some text, and the only folders or utilities whose code may have it.
const CONFINED: [(&str, &[&str]); 8] = [
    ("axum", &["http"]),
    ("hyper", &["http", "client", "cli", "transport"]),
    ("transport::", &["http", "client", "cli", "service"]),
    ("sqlx::", &["store"]),
    ("GrantStore", &["store", "witness", "lane"]),
    (".grants", &["store", "witness", "lane"]),
    ("PeriodRow", &["store", "witness", "counter"]),
    ("impl Node ", &["node"]),
];

/// A source file, without its comments and its tests.
struct Source {
    path: PathBuf,
    /// Its folder or, for a utility, its own name.
    part: String,
    code: String,
}

fn sources() -> Vec<Source> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut sources = Vec::new();
    let mut waiting = vec![root.clone()];
    while let Some(full) = waiting.pop() {
        let path = full.strip_prefix(&root).unwrap().to_owned();
        let name = path.file_stem().unwrap_or_default().to_str().unwrap();
        if ["simulation", "contract", "tests", "lib", "main"].contains(&name) {
            continue;
        }
        if full.is_dir() {
            waiting.extend(full.read_dir().unwrap().map(|entry| entry.unwrap().path()));
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            let text = std::fs::read_to_string(&full).unwrap().replace('\r', "");
            let before_tests = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
            let lines = before_tests.lines();
            let code: Vec<_> = lines
                .filter(|line| !line.trim().starts_with("//"))
                .collect();
            let top = Path::new(path.iter().next().unwrap()).file_stem().unwrap();
            sources.push(Source {
                part: top.to_str().unwrap().into(),
                code: code.join("\n"),
                path,
            });
        }
    }
    sources
}

/// The first name of each path that begins at the crate's root.
fn imports(code: &str) -> Vec<&str> {
    fn first_name(path: &str) -> &str {
        let mut names = path
            .trim_start()
            .split(|c: char| !c.is_alphanumeric() && c != '_');
        names.next().unwrap()
    }
    let mut names = Vec::new();
    for path in code.split("crate::").skip(1) {
        match path.strip_prefix('{') {
            // A list within the list adds names that are no folders, and so does no harm.
            Some(list) => names.extend(list.split(';').next().unwrap().split(',').map(first_name)),
            None => names.push(first_name(path)),
        }
    }
    names
}

fn layer(part: &str) -> Option<usize> {
    LAYERS.iter().position(|layer| layer.contains(&part))
}

/// The folders that `source` imports and may not.
fn forbidden_imports(source: &Source) -> Vec<&str> {
    let own_layer = layer(&source.part).unwrap_or(LAYERS.len());
    let mut forbidden = Vec::new();
    for name in imports(&source.code) {
        let export = EXPORTS.iter().find(|(exported, _)| *exported == name);
        let part = export.map_or(name, |(_, folder)| folder);
        let Some(layer) = layer(part).filter(|_| part != source.part) else {
            continue;
        };
        // The client must build without a store.
        if layer <= own_layer || (source.part == "client" && part != "segment") {
            forbidden.push(part);
        }
    }
    forbidden
}

#[test]
fn each_folder_imports_only_from_the_layers_below_it() {
    for source in sources() {
        let path = source.path.display();
        let folders = source.path.iter().count() - 1;
        let is_placed = folders == 0 || layer(&source.part).is_some();
        assert!(is_placed, "{path} is in a folder that has no layer");
        assert_eq!(
            forbidden_imports(&source),
            [""; 0],
            "{path} imports against the layers"
        );

        let depth = folders + usize::from(!source.path.ends_with("mod.rs"));
        let to_the_root = "super::".repeat(depth);
        assert!(
            !source.code.contains(&to_the_root),
            "{path} must reach the root by `crate::`"
        );
    }
}

#[test]
fn what_one_folder_hides_is_named_in_no_other() {
    let sources = sources();
    for (text, parts) in CONFINED {
        let mut users = sources
            .iter()
            .filter(|source| source.code.contains(text))
            .peekable();
        assert!(users.peek().is_some(), "nothing has {text:?} any more");
        for Source { path, part, .. } in users {
            assert!(parts.contains(&&**part), "{} has {text:?}", path.display());
        }
    }
}

#[test]
fn an_import_against_the_layers_is_found_however_it_is_written() {
    for (part, code, forbidden) in [
        ("store", "use crate::lane::Lane;", &["lane"][..]),
        ("tag", "fn f() { crate::lane::describe() }", &["lane"]),
        (
            "catalog",
            "use crate::{\n    Config, Result, node::Node,\n};",
            &["config", "node"],
        ),
        ("text", "use crate::store::Store;", &["store"]),
        ("client", "use crate::{segment::Buffer, tag};", &["tag"]),
        ("node", "use crate::{Error, node::Node, store, text};", &[]),
    ] {
        let source = Source {
            path: PathBuf::new(),
            part: part.into(),
            code: code.into(),
        };
        assert_eq!(forbidden_imports(&source), forbidden, "{code}");
    }
}
