//! Values as numbers: the `INCR` and `DECR` family.

use recipe_core::Reply;
use recipe_core::store::{StoreError, Writer};

use crate::words::{NOT_AN_INTEGER, integer};

/// No number is longer, so a longer value need not be opened.
const LONGEST_NUMBER: usize = 128;
/// The decimal places that `INCRBYFLOAT` keeps, which are as many as Redis prints.
const PLACES: u32 = 17;

/// The number under a key, which is 0 if it is absent. `None` if the value is no number.
fn stored<T: Default>(
    key: &[u8],
    store: &Writer,
    parse: fn(&[u8]) -> Option<T>,
) -> Result<Option<T>, StoreError> {
    Ok(match store.get(key) {
        Some(value) if value.size() > LONGEST_NUMBER => None,
        Some(value) => parse(&value.to_vec()?),
        None => Some(T::default()),
    })
}

/// Adds `sign` times `amount`, or times one if there is none.
pub(super) fn add(
    key: &[u8],
    sign: i64,
    amount: Option<&[u8]>,
    store: &mut Writer,
    reply: Reply,
) -> Result<(), StoreError> {
    let sum = match amount.map_or(Some(1), integer).map(|amount| amount.checked_mul(sign)) {
        None => Err(NOT_AN_INTEGER),
        Some(None) => Err("ERR decrement would overflow"),
        Some(Some(step)) => stored(key, store, integer)?.ok_or(NOT_AN_INTEGER).and_then(|old| {
            old.checked_add(step).ok_or("ERR increment or decrement would overflow")
        }),
    };
    match sum {
        Ok(sum) => store.set(key, sum.to_string().as_bytes()).map(|()| reply.integer(sum))?,
        Err(text) => reply.error(text),
    }
    Ok(())
}

/// A decimal number, with or without an exponent, in units of its last place.
fn decimal(word: &[u8]) -> Option<i128> {
    let text = str::from_utf8(word).ok().filter(|text| text.len() <= LONGEST_NUMBER)?;
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let unsigned = mantissa.strip_prefix(['-', '+']).unwrap_or(mantissa);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let digits = [whole, fraction].concat();
    if digits.is_empty() || !digits.bytes().all(|digit| digit.is_ascii_digit()) {
        return None;
    }
    let kept = whole.len() as i32 + i32::from(exponent.parse::<i16>().ok()?) + PLACES as i32;
    let Ok(kept) = usize::try_from(kept) else { return Some(0) };
    // Any number but zero has overflowed by then.
    let kept = kept.min(digits.len() + 40);
    let digit = |place| digits.as_bytes().get(place).map_or(0, |digit| i128::from(digit - b'0'));
    let units = (0..kept).try_fold(0i128, |sum, at| sum.checked_mul(10)?.checked_add(digit(at)))?;
    let rounded = units.checked_add((digit(kept) >= 5).into())?;
    Some(if mantissa.starts_with('-') { -rounded } else { rounded })
}

fn spell(units: i128) -> String {
    let (sign, one) = (if units < 0 { "-" } else { "" }, 10u128.pow(PLACES));
    let (whole, fraction) = (units.unsigned_abs() / one, units.unsigned_abs() % one);
    let padded = format!("{sign}{whole}.{fraction:0width$}", width = PLACES as usize);
    padded.trim_end_matches('0').trim_end_matches('.').to_owned()
}

/// Redis adds in C's `long double`, which differs between machines. Replicas may not.
pub(super) fn add_decimal(
    key: &[u8],
    amount: &[u8],
    store: &mut Writer,
    reply: Reply,
) -> Result<(), StoreError> {
    let terms = stored(key, store, decimal)?.zip(decimal(amount));
    match terms.map(|(old, amount)| old.checked_add(amount).filter(|&sum| sum != i128::MIN)) {
        Some(Some(sum)) => {
            let text = spell(sum);
            store.set(key, text.as_bytes()).map(|()| reply.bytes(text.as_bytes()))?
        }
        Some(None) => reply.error("ERR increment would produce NaN or Infinity"),
        None => reply.error("ERR value is not a valid float"),
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn decimals_are_exact_to_seventeen_places() {
        for (word, expected) in [
            ("0", "0"),
            ("-0.0", "0"),
            ("+100", "100"),
            ("5.0e3", "5000"),
            ("-.25", "-0.25"),
            ("3.", "3"),
            ("15E-1", "1.5"),
            ("0.000000000000000015", "0.00000000000000002"),
            ("1e-400", "0"),
            ("1e21", "1000000000000000000000"),
        ] {
            assert_eq!(decimal(word.as_bytes()).map(spell).as_deref(), Some(expected), "{word}");
        }
        for word in ["", ".", "e1", "1e", " 1", "1 ", "--1", "1.2.3", "nan", "inf", "1e22", "0x1"] {
            assert_eq!(decimal(word.as_bytes()), None, "{word}");
        }
    }
}
