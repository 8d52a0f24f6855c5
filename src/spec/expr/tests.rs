use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

fn value_of(name: &str) -> Result<Value, String> {
    match name {
        "big" => Ok(Value::integer(u64::MAX)),
        "size" => Ok(Value::integer(262_144)),
        "log" => Ok(Value::Text { text: "start\nrate 12.5 MB/s\n".into(), whole: true }),
        "cut" => Ok(Value::Text { text: "start".into(), whole: false }),
        _ => Err("it was reset".into()),
    }
}

fn outcome(text: &str) -> String {
    let type_of = |name: &str| Ok(value_of(name).map_or(Type::Number, |value| value.type_of()));
    match Assertion::parse(text, &type_of).map(|assertion| assertion.evaluate(&value_of)) {
        Err(e) => format!("refused: {e}"),
        Ok(check) => format!("{:?}: {}", check.held, check.sides()),
    }
}

#[test]
fn assertions_give_their_outcome_and_both_values() {
    for (text, expected) in [
        ("size - 64KiB == 196608", "Some(true): left 196608, right 196608"),
        ("size == 256 KiB", "Some(true)"),
        ("size == size - 64K", "Some(false): left 262144, right 196608"),
        ("big - 1 == big", "Some(false): left 18446744073709551614, right 18446744073709551615"),
        ("1 + 2 * 3 - -1 == 8", "Some(true)"),
        ("7 / 2 == 3.5 and 7 // 2 == 3 and -7 % 2 == 1 and 0.1 + 0.2 == 0.3", "Some(true)"),
        ("ceil(size / 8928) == 30 and min(3, 1, 2) == abs(-1)", "Some(true)"),
        ("size > 1 && size < 2 && size > 3", "Some(false): size < 2: left 262144, right 2"),
        ("1 < size < 5", "Some(false): size < 5"),
        ("not size == 1 or size == 2", "Some(true)"),
        ("size == 1 and size == 2 or size > 3", "Some(true)"),
        (r"log =~ '^rate \d+\.5'", r#"Some(true): left "rate 12.5""#),
        (r"log matches /MB\/s$/ and log !~ 'error'", "Some(true)"),
        ("cut =~ 'start'", "Some(true)"),
        ("cut !~ 'error'", "None: `cut` was too long"),
        ("size > 0 or reset == 0", "None: it was reset"),
        ("size / 0 == 1", "None: `size / 0` divides by zero"),
        ("big * big * big > 0", "None: `big * big` is too large"),
        ("size = 1", "refused: `=` has no meaning here, in `size = 1`\n  Compare with `==`."),
        ("size", "refused: `size` is a number, where a comparison is needed"),
        ("log == 1", "refused: `1` is a number, where text is needed"),
        ("(size == 1", "refused: a `(` is never closed"),
        ("size == 1 2", "refused: `2` was not expected"),
        ("log =~ '('", "refused: the pattern is wrong"),
        (&format!("{}size == 1", "(".repeat(100)), "refused: it is over the limit of 64"),
        (&format!("{}size == 1", "1+".repeat(900)), "refused: it is over the limit of 400"),
    ] {
        assert!(outcome(text).starts_with(expected), "{text}\n{}", outcome(text));
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 500, ..ProptestConfig::default() })]

    #[test]
    fn arithmetic_agrees_with_wide_integers(a: u64, b: u32, c in 1u64..) {
        let expected = (i128::from(a) * i128::from(b) - i128::from(c)).div_euclid(c.into());
        let outcome = outcome(&format!("({a} * {b} - {c}) // {c} == {expected}"));
        prop_assert!(outcome.starts_with("Some(true)"), "{}", outcome);
    }

    #[test]
    fn any_text_is_evaluated_or_refused(text in r#"(big|log|size|min|not|and|==|=~|[-+*/%()<,'\\ é]|[0-9]{1,40}[.K]?){0,14}"#) {
        let outcome = outcome(&text);
        prop_assert!(["Some(", "None: ", "refused: "].iter().any(|start| outcome.starts_with(start)));
    }
}
