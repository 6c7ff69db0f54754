//! Infers from a shell command which files it changes. A script can change any file, so the result is a lower
//! bound.

use std::sync::LazyLock;

use regex::Regex;

use crate::util::foreign_path::{is_absolute, join_lexically};
use crate::util::shell::{SimpleCommand, Word};

/// Output in these directories is not work on the project.
const SCRATCH_DIRECTORIES: [&str; 5] =
    ["/dev/", "/tmp/", "/private/tmp/", "/var/folders/", "/private/var/folders/"];
/// More files than this in one command are a bulk operation, and are not listed.
const MAX_PATHS: usize = 200;
/// In `(( a > b ))`, as in `[[ a > b ]]`, the sign is a comparison.
const ARITHMETIC_DEPTH: usize = 2;

/// Lists the absolute paths that `commands` write, delete or move when they start in `cwd`. Omits temporary
/// files outside `cwd`, and paths that depend on a variable.
pub fn list_changed_paths(commands: &[SimpleCommand], cwd: &str) -> Vec<String> {
    // The working directory at each depth of subshells; `None` if it is unknown.
    let mut directories = vec![Some(cwd.to_owned())];
    let mut paths = Vec::new();
    for command in commands {
        directories.resize(command.subshell_depth + 1, directories[directories.len() - 1].clone());
        let directory = &mut directories[command.subshell_depth];
        let resolve = |word: &Word| match &*directory {
            _ if word.is_dynamic
                || word.text.is_empty()
                || word.text.starts_with(['~', '-'])
                || word.text.contains('\n') =>
            {
                None
            }
            _ if is_absolute(&word.text) => Some(join_lexically("", &word.text)),
            Some(directory) => Some(join_lexically(directory, &word.text)),
            None => None,
        };
        if matches!(command.get_program(), "cd" | "pushd") {
            *directory = command.get_arguments().first().and_then(resolve);
        } else if command.get_program() != "[[" && command.subshell_depth < ARITHMETIC_DEPTH {
            paths.extend(list_targets(command).iter().chain(&command.outputs).filter_map(resolve));
        }
    }
    let is_in_cwd = |path: &str| path.strip_prefix(cwd).is_some_and(|rest| rest.starts_with('/'));
    paths.retain(|path| {
        is_in_cwd(path) || !SCRATCH_DIRECTORIES.iter().any(|scratch| path.starts_with(scratch))
    });
    paths.sort();
    paths.dedup();
    paths.truncate(MAX_PATHS);
    paths
}

/// Lists the arguments of `command` that name a file that it changes.
fn list_targets(command: &SimpleCommand) -> Vec<Word> {
    let arguments = command.get_arguments();
    let has_flag = |letter: char| {
        arguments.iter().any(|word| {
            word.text
                .strip_prefix('-')
                .is_some_and(|flags| !flags.starts_with(['-', 'M']) && flags.contains(letter))
        })
    };
    let has_word = |text: &str| arguments.iter().any(|word| word.text.starts_with(text));
    match command.get_program() {
        "sed" | "gsed" | "perl" if has_flag('i') || has_word("--in-place") => {
            list_operands_after_script(arguments)
        }
        "tee" | "rm" | "touch" | "unlink" => list_operands(arguments),
        "mv" | "cp" => list_transfer_targets(command.get_program() == "mv", arguments),
        "git" => match arguments.split_first().map(|(subcommand, rest)| (subcommand.text.as_str(), rest)) {
            Some(("rm" | "restore", rest)) if !has_word("--cached") && !has_word("--staged") => {
                list_operands(rest)
            }
            Some(("mv", rest)) => list_transfer_targets(true, rest),
            Some(("checkout", rest)) => {
                list_operands(rest.split(|word| word.text == "--").nth(1).unwrap_or_default())
            }
            _ => Vec::new(),
        },
        "python" | "python3" | "node" | "bun" => {
            let inline =
                arguments.iter().skip_while(|word| !["-c", "-e"].contains(&word.text.as_str())).nth(1);
            command
                .input
                .as_ref()
                .or(inline.map(|word| &word.text))
                .map_or(Vec::new(), |script| list_script_targets(script))
        }
        _ => Vec::new(),
    }
}

/// Lists the `arguments` that are not options or the current directory.
fn list_operands(arguments: &[Word]) -> Vec<Word> {
    arguments
        .iter()
        .filter(|word| !word.text.starts_with('-') && !["", "."].contains(&word.text.as_str()))
        .cloned()
        .collect()
}

/// Lists the files of `sed` or `perl`: the operands, except the scripts.
fn list_operands_after_script(arguments: &[Word]) -> Vec<Word> {
    let takes_script = |word: &Word| {
        word.text.starts_with('-') && !word.text.starts_with("--") && word.text.ends_with(['e', 'f'])
    };
    let mut operands = Vec::new();
    for (index, word) in arguments.iter().enumerate() {
        // BSD's `-i` takes the backup's suffix as its own argument.
        let is_suffix = index > 0
            && arguments[index - 1].text == "-i"
            && word.text.starts_with('.')
            && !word.text.contains('/');
        if !is_suffix && (index == 0 || !takes_script(&arguments[index - 1])) {
            operands.push(word.clone());
        }
    }
    let mut operands = list_operands(&operands);
    if !arguments.iter().any(takes_script) && !operands.is_empty() {
        operands.remove(0);
    }
    operands
}

/// Lists what a copy or a move writes, and with `is_move` what it removes.
fn list_transfer_targets(is_move: bool, arguments: &[Word]) -> Vec<Word> {
    let Some((destination, sources)) = arguments.split_last() else { return Vec::new() };
    let sources = list_operands(sources);
    let has_extension = |word: &Word| word.text.rsplit('/').next().is_some_and(|name| name.contains('.'));
    let loses_extension = sources.iter().all(has_extension) && !has_extension(destination);
    let is_directory =
        loses_extension || sources.len() > 1 || destination.text.ends_with('/') || destination.text == ".";
    let mut targets = Vec::new();
    for source in sources {
        let mut target = destination.clone();
        if is_directory {
            target.text = format!(
                "{}/{}",
                target.text,
                source.text.trim_end_matches('/').rsplit('/').next().unwrap_or("")
            );
            target.is_dynamic |= source.is_dynamic;
        }
        targets.push(target);
        if is_move {
            targets.push(source);
        }
    }
    targets
}

/// Lists the files that a Python or JavaScript `script` writes by a literal path, directly or through a variable.
fn list_script_targets(script: &str) -> Vec<Word> {
    static STATEMENT: LazyLock<Regex> = LazyLock::new(|| {
        let path = r#"(?:(?:pathlib\.)?Path\()?(?:'[^'\n]+'|"[^"\n]+")\)?"#;
        let operand = format!(r"(?:{path}|\w+)");
        let pattern = format!(
            r#"(?m-u)(?:^|;)[ \t]*(?:const |let )?(?P<name>\w+) *= *(?P<value>{path})?|open\((?P<opened>{operand}), *['"][wa]|(?P<receiver>{operand})\.write_(?:text|bytes)\(|writeFileSync\((?P<written>{operand})"#
        );
        Regex::new(&pattern.replace("(?m-u)", "(?m)").replace(r"\w", "[A-Za-z0-9_]"))
            .expect("the pattern is valid")
    });
    let unquote = |literal: &str| literal.split(['\'', '"']).nth(1).map(String::from);
    let mut variables = std::collections::HashMap::new();
    let mut targets = Vec::new();
    for captures in STATEMENT.captures_iter(script) {
        if let Some(name) = captures.name("name") {
            let is_whole =
                script[captures.get_match().end()..].chars().next().is_none_or(|next| ";\n".contains(next));
            variables.insert(
                name.as_str(),
                captures.name("value").filter(|_| is_whole).and_then(|value| unquote(value.as_str())),
            );
        } else if let Some(operand) = captures.iter().flatten().last() {
            let path = unquote(operand.as_str()).or_else(|| variables.get(operand.as_str())?.clone());
            targets.extend(path.map(|text| Word { is_dynamic: text.contains('$'), text }));
        }
    }
    targets
}

#[cfg(test)]
mod tests {
    use crate::util::shell::parse_script;

    #[test]
    fn changed_paths_are_inferred() {
        for (script, expected) in [
            ("sed -i s/a/b/ x.py y.py", "x.py y.py"),
            ("sed -i '' -e 's/a/b/' -e 's/c/d/' x.py", "x.py"),
            ("sed -i .bak s/a/b/ x.py", "x.py"),
            ("sed -n 1,5p x.py; sed s/a/b/ y.py", ""),
            ("perl -0pi -e 's/a/b/' x.go", "x.go"),
            ("perl -Mstrict -ne print x.go", ""),
            ("cat > a <<'EOF'\nrm b\nEOF\necho 1 >> c 2>/dev/null; ls 2>&1 | tee d", "a c d"),
            ("cd web && rm -f a; (cd .. && touch b); touch c", "b web/a web/c"),
            ("cd $DIR && rm a; rm \"$F\" *.o /tmp/x", ""),
            ("mv a b; cp c d e/; git mv f g", "a b e/c e/d f g"),
            ("git checkout main; git checkout -- a; git rm --cached b; git restore c", "a c"),
            (
                "python3 - <<'EOF'\np='a.rs'\ns=open(p).read()\nopen(p,'w').write(s)\np='b.rs'\nprint(open(p).read())\nEOF",
                "a.rs",
            ),
            ("python3 -c \"from pathlib import Path; Path('a').write_text('x')\"", "a"),
            ("python3 - <<'EOF'\np='a'+x\nopen(p,'w')\nEOF", ""),
            ("node -e \"fs.writeFileSync('a.json', s)\"", "a.json"),
            ("cp a.txt sub", "sub/a.txt"),
            ("echo 'rm a > b'; [[ 3 > 2 ]]; (( a > b ))", ""),
        ] {
            let paths = super::list_changed_paths(&parse_script(script), "/work").join(" ");
            assert_eq!(paths.replace("/work/", ""), expected, "{script}");
        }
    }
}
