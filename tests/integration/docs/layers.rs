//! Each directory of `src/` imports only those above it in `docs/architecture.md`.

use regex::Regex;

use crate::support::*;

#[test]
fn no_directory_imports_later_layer() {
    let row = Regex::new(r"(?m)^\| `(\w+)(?:/|\.rs)` \|").unwrap();
    let page = include_str!("../../../docs/architecture.md");
    let layers: Vec<&str> = row.captures_iter(page).map(|found| found.get(1).unwrap().as_str()).collect();
    let find_layer_index = |name: &str| layers.iter().position(|layer| *layer == name);
    let import = Regex::new(r"crate::([a-z_]+)::").unwrap();
    for (path, bytes) in read_tree(&get_repository_path("src")) {
        let Some(directory) = path.iter().next().filter(|_| path.iter().count() > 1) else { continue };
        let own_index = find_layer_index(directory.to_str().unwrap());
        assert!(own_index.is_some(), "{directory:?} is not on the page");
        let text = String::from_utf8_lossy(&bytes);
        let code = text.lines().filter(|line| !line.trim_start().starts_with("//"));
        for found in code.flat_map(|line| import.captures_iter(line)) {
            assert!(find_layer_index(&found[1]) <= own_index, "{path:?} imports {}", &found[1]);
        }
    }
}
