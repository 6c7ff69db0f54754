//! Splits a shell script into its simple commands, so that a command is not confused with text that quotes one.
//!
//! It expands nothing, and accepts any input. `shlex` is not enough: it knows no operators or here-documents.

/// Command substitutions that are nested deeper than this are not parsed.
const MAX_DEPTH: usize = 16;
/// Words before a command that do not change what it does. Their options and numbers are skipped too.
const PREFIX_WORDS: [&str; 16] = [
    "if", "then", "else", "elif", "do", "while", "until", "!", "{", "time", "timeout", "env", "sudo",
    "command", "nohup", "rtk",
];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Word {
    /// Without quotes. `$(cat <<EOF …)` is replaced by its document.
    pub text: String,
    /// Whether it has a variable, a substitution or a wildcard, so that its value is unknown.
    pub is_dynamic: bool,
}

#[derive(Debug, Default)]
pub struct SimpleCommand {
    /// The program and its arguments, without assignments and wrappers such as `timeout 60`.
    pub words: Vec<Word>,
    /// The targets of its output redirections.
    pub outputs: Vec<Word>,
    /// Its here-document or here-string.
    pub input: Option<String>,
    /// The operator that follows it: `&&`, `||`, `|`, `&`, or `;` for a semicolon or a line break.
    pub operator: &'static str,
    /// How many parentheses enclose it.
    pub subshell_depth: usize,
}

impl SimpleCommand {
    /// Returns the program's name without its directory.
    pub fn get_program(&self) -> &str {
        self.words.first().and_then(|word| word.text.rsplit('/').next()).unwrap_or("")
    }

    pub fn get_arguments(&self) -> &[Word] {
        self.words.get(1..).unwrap_or_default()
    }

    /// Removes the assignments and wrappers before the program.
    fn strip_prefix_words(&mut self) {
        let mut previous = "";
        let is_prefix = |word: &&Word| {
            let is_assignment = word.text.split_once('=').is_some_and(|(name, _)| {
                name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
            });
            let is_wrapper_argument = !previous.is_empty()
                && (previous == "-u" || word.text.starts_with(|c: char| c == '-' || c.is_ascii_digit()));
            previous = if word.text == "-u" { "-u" } else { "word" };
            is_assignment || is_wrapper_argument || PREFIX_WORDS.contains(&word.text.as_str())
        };
        let count = self.words.iter().take_while(is_prefix).count();
        self.words.drain(..count);
    }
}

/// Returns the simple commands of `script`, in order, without those inside command substitutions.
pub fn parse_script(script: &str) -> Vec<SimpleCommand> {
    Parser { rest: script, depth: 0 }.parse_commands(false)
}

struct Parser<'a> {
    rest: &'a str,
    depth: usize,
}

impl<'a> Parser<'a> {
    /// Consumes `prefix` if the input starts with it.
    fn consume(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).map(|rest| self.rest = rest).is_some()
    }

    /// Consumes and returns the input up to `end`, and consumes `end`.
    fn consume_until(&mut self, end: char) -> &'a str {
        let (consumed, rest) = self.rest.split_once(end).unwrap_or((self.rest, ""));
        self.rest = rest;
        consumed
    }

    /// Parses commands up to the end of the input, or with `is_substitution` up to the closing parenthesis.
    fn parse_commands(&mut self, is_substitution: bool) -> Vec<SimpleCommand> {
        let mut commands = vec![SimpleCommand::default()];
        // The delimiter of each here-document that starts on the next line, and the index of its command.
        let mut documents = Vec::new();
        let mut subshell_depth = 0usize;
        loop {
            self.rest = self.rest.trim_start_matches([' ', '\t', '\r']);
            let index = commands.len() - 1;
            let operator = match self.rest.chars().next() {
                None => break,
                Some(')') if is_substitution && subshell_depth == 0 => {
                    self.consume(")");
                    break;
                }
                _ if self.consume("\\\n") => continue,
                Some('#') => {
                    self.rest = &self.rest[self.rest.find('\n').unwrap_or(self.rest.len())..];
                    continue;
                }
                _ if self.consume("\n") => {
                    for (delimiter, owner) in documents.drain(..) {
                        let owner: &mut SimpleCommand = &mut commands[owner];
                        owner.input = Some(self.parse_document(delimiter));
                    }
                    ";"
                }
                _ if self.parse_redirection(&mut commands[index], |delimiter| {
                    documents.push((delimiter, index))
                }) =>
                {
                    continue;
                }
                _ if let Some(operator) =
                    ["&&", "||", "|", "&", ";"].into_iter().find(|operator| self.consume(operator)) =>
                {
                    operator
                }
                _ if self.consume("(") => {
                    subshell_depth += 1;
                    ";"
                }
                _ if self.consume(")") => {
                    subshell_depth = subshell_depth.saturating_sub(1);
                    ";"
                }
                _ => {
                    let word = self.parse_word();
                    commands[index].subshell_depth = subshell_depth;
                    commands[index].words.push(word);
                    continue;
                }
            };
            if !commands[index].words.is_empty() || !commands[index].outputs.is_empty() {
                commands[index].operator = operator;
                commands.push(SimpleCommand::default());
            }
        }
        commands.iter_mut().for_each(SimpleCommand::strip_prefix_words);
        commands.retain(|command| !command.words.is_empty() || !command.outputs.is_empty());
        commands
    }

    /// Parses a redirection of `command`, if the input starts with one. Passes the delimiter of a here-document
    /// to `add_document`.
    fn parse_redirection(&mut self, command: &mut SimpleCommand, add_document: impl FnOnce(String)) -> bool {
        let rest = self.rest.strip_prefix(|c: char| c.is_ascii_digit()).unwrap_or(self.rest);
        let symbols = ["<<<", "<<-", "<<", "&>>", "&>", ">>", ">&", ">|", "<&", ">", "<"];
        let Some(symbol) = symbols.into_iter().find(|symbol| rest.starts_with(symbol)) else { return false };
        self.rest = rest[symbol.len()..].trim_start_matches([' ', '\t']);
        let target = self.parse_word();
        match symbol {
            "<<<" => command.input = Some(target.text),
            "<<" | "<<-" => add_document(target.text),
            "<" | "<&" | ">&" => {}
            _ => command.outputs.push(target),
        }
        true
    }

    /// Parses the lines up to `delimiter`.
    fn parse_document(&mut self, delimiter: String) -> String {
        let mut document = String::new();
        while !self.rest.is_empty() {
            let line = self.consume_until('\n');
            if line.trim() == delimiter {
                break;
            }
            document.extend([line, "\n"]);
        }
        document
    }

    fn parse_word(&mut self) -> Word {
        let mut word = Word::default();
        let mut is_quoted = false;
        while let Some(c) = self.rest.chars().next() {
            if !is_quoted && " \t\r\n;&|()<>".contains(c) {
                break;
            }
            self.rest = &self.rest[c.len_utf8()..];
            match c {
                '"' => is_quoted = !is_quoted,
                '\'' if !is_quoted => word.text.push_str(self.consume_until('\'')),
                '\\' => self.parse_escape(is_quoted, &mut word.text),
                '$' if !is_quoted && self.consume("'") => {
                    word.text.push_str(&self.consume_until('\'').replace("\\n", "\n"))
                }
                '$' if self.depth < MAX_DEPTH && self.consume("(") => self.parse_substitution(&mut word),
                '`' => {
                    self.consume_until('`');
                    word.is_dynamic = true;
                }
                _ => {
                    word.is_dynamic |= c == '$' || !is_quoted && "*?{".contains(c);
                    word.text.push(c);
                }
            }
        }
        word
    }

    /// Appends to `text` the character that a backslash escapes.
    fn parse_escape(&mut self, is_quoted: bool, text: &mut String) {
        let Some(c) = self.rest.chars().next() else { return };
        self.rest = &self.rest[c.len_utf8()..];
        if is_quoted && !"\"\\$`\n".contains(c) {
            text.push('\\');
        }
        if c != '\n' {
            text.push(c);
        }
    }

    /// Parses the rest of a `$(…)` in `word`.
    fn parse_substitution(&mut self, word: &mut Word) {
        self.depth += 1;
        let commands = self.parse_commands(true);
        self.depth -= 1;
        match &commands[..] {
            [command] if let ("cat", Some(document)) = (command.get_program(), &command.input) => {
                word.text.push_str(document.trim_end())
            }
            _ => word.is_dynamic = true,
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn list_commands(script: &str) -> Vec<String> {
        let join = |command: &SimpleCommand| {
            Vec::from_iter(command.words.iter().map(|word| word.text.as_str())).join("·")
        };
        parse_script(script).iter().map(join).collect()
    }

    #[test]
    fn quoted_text_and_documents_are_not_commands() {
        assert_eq!(list_commands("echo 'a; git commit' \"b && c\" # d; e"), ["echo·a; git commit·b && c"]);
        assert_eq!(list_commands("cat > f <<'EOF' && ls\ngit commit\nEOF\npwd"), ["cat", "ls", "pwd"]);
        assert_eq!(
            list_commands("git commit -m \"$(cat <<'EOF'\nIt's (a) \"b\"\nEOF\n)\" 2>&1 | tail"),
            ["git·commit·-m·It's (a) \"b\"", "tail"]
        );
    }

    #[test]
    fn wrappers_and_assignments_are_skipped() {
        assert_eq!(
            list_commands("if A=1 env -u B timeout 60 git \\\n add; then (ls); fi"),
            ["git·add", "ls", "fi"]
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]
        #[test]
        fn any_input_is_parsed(script in "(\\$\\(|<<|EOF|[()'\"`\\\\<>&|;#$\n é2a]){0,40}") {
            prop_assert!(parse_script(&script).len() <= script.len());
        }
    }
}
