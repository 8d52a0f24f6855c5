//! Splits a shell's simple command into words, keeping how each was written.
//!
//! `shlex` cannot say whether a word would be expanded or where it lies, and a command is edited
//! here only if every other word can stay exactly as its author wrote it.

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Word {
    pub written: String,
    /// Without its quotes.
    pub value: String,
    /// Whether a shell would leave the value as it is.
    pub literal: bool,
}

impl Word {
    pub fn of(value: String) -> Self {
        Self { written: fabcheck::base::quote::shell_line([&value]), value, literal: true }
    }

    /// The variable that it sets, if it has the form `NAME=VALUE`.
    pub fn assigns(&self) -> Option<&str> {
        let (name, _) = self.written.split_once('=')?;
        let is_name = name.starts_with(|c: char| !c.is_ascii_digit())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        is_name.then_some(name)
    }
}

/// `None` for anything more: a pipeline, a list, a redirection, a substitution or a comment.
pub fn words(line: &str) -> Option<Vec<Word>> {
    let mut words = Vec::new();
    let mut rest = line.trim_start_matches([' ', '\t']);
    while !rest.is_empty() {
        let word = first_word(rest)?;
        rest = rest[word.written.len()..].trim_start_matches([' ', '\t']);
        words.push(word);
    }
    Some(words)
}

fn first_word(text: &str) -> Option<Word> {
    let (mut value, mut literal, mut quote) = (String::new(), true, None);
    let mut chars = text.char_indices();
    let end = loop {
        let Some((at, c)) = chars.next() else { break quote.is_none().then_some(text.len())? };
        match (quote, c) {
            (Some(open), _) if c == open => quote = None,
            (Some('\''), _) => value.push(c),
            (_, '`') => return None,
            (_, '$') if text[at + 1..].starts_with(['(', '\'']) => return None,
            (_, '\\') => {
                let (_, next) = chars.next().filter(|(_, next)| *next != '\n')?;
                value.extend((quote.is_some() && !"$`\"\\".contains(next)).then_some('\\'));
                value.push(next);
            }
            (None, ' ' | '\t') => break at,
            (None, '\'' | '"') => quote = Some(c),
            (None, ';' | '|' | '&' | '<' | '>' | '(' | ')' | '\n') => return None,
            (None, '#') if at == 0 => return None,
            (_, '$') | (None, '*' | '?' | '[' | '{' | '~' | '!') => {
                literal = false;
                value.push(c);
            }
            _ => value.push(c),
        }
    };
    Some(Word { written: text[..end].to_owned(), value, literal })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn literal_words_are_those_that_a_shell_gives() {
        for line in [r#"a  'b c'"'"d\ e "x\y\"\$" '' é=1"#, r#"-c 'A=$B; `c`' a#b"#] {
            let words = words(line).unwrap();
            let shell = std::process::Command::new("sh").arg("-c").arg(format!("printf '%s\\n' {line}")).output();
            let ours: String = words.iter().map(|word| format!("{}\n", word.value)).collect();
            assert_eq!(ours.as_bytes(), shell.unwrap().stdout);
            assert!(words.iter().all(|word| word.literal));
        }
    }

    #[test]
    fn more_than_a_simple_command_is_left_to_the_shell() {
        for line in ["a | b", "a; b", "a > f", "a $(b)", "a \"`b`\"", "a #b", "a 'b", "a\nb", "a &"] {
            assert_eq!(words(line), None, "{line}");
        }
        assert!(words("$A \"$B\" *.c ~/d").unwrap().iter().all(|word| !word.literal));
    }
}
