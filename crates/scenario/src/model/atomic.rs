//! The arithmetic of fi_atomic(3), on little-endian bytes.

use std::cmp::Ordering;

use crate::abi::{self, *};
use crate::bytes::digest;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Atomic {
    pub datatype: u64,
    pub op: u64,
    /// `long double` is the 80-bit type of x86, and not IEEE's 128-bit one.
    pub x87: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Number {
    /// Sign-extended if the type is signed.
    Whole(u128),
    Complex(f64, f64),
}
use Number::{Complex, Whole};

const X87_BYTES: usize = 10;
/// Floating-point values stay whole and below this, so that every type computes them exactly.
const EXACT: f64 = 4096.0;

impl Atomic {
    pub fn size(self) -> u64 {
        (self.part() * if self.is_complex() { 2 } else { 1 }) as u64
    }

    /// The bytes of a real number, or of half a complex one.
    fn part(self) -> usize {
        match self.datatype {
            INT8 | UINT8 => 1,
            INT16 | UINT16 => 2,
            INT32 | UINT32 | FLOAT | FLOAT_COMPLEX => 4,
            INT64 | UINT64 | DOUBLE | DOUBLE_COMPLEX => 8,
            _ => 16,
        }
    }

    fn is_complex(self) -> bool {
        matches!(self.datatype, FLOAT_COMPLEX | DOUBLE_COMPLEX | LONG_DOUBLE_COMPLEX)
    }

    fn is_signed(self) -> bool {
        matches!(self.datatype, INT8 | INT16 | INT32 | INT64 | INT128)
    }

    fn is_floating(self) -> bool {
        (FLOAT..=LONG_DOUBLE_COMPLEX).contains(&self.datatype)
    }

    /// Whether several of these give one result in any order.
    pub fn commutes(self) -> bool {
        self.op <= BXOR
    }

    /// The offset and length of each run of padding in `len` bytes of elements.
    pub fn padding(self, len: u64) -> impl Iterator<Item = (u64, u64)> {
        let padded = if self.x87 && self.is_floating() && self.part() == 16 { len } else { 0 };
        (X87_BYTES as u64..padded).step_by(16).map(|at| (at, 16 - X87_BYTES as u64))
    }

    /// Elements that are often zero, negative or extreme. Given `like`, about half are equal to its.
    pub fn values(self, count: u64, seed: u64, like: Option<&[u8]>) -> Vec<u8> {
        let size = self.size() as usize;
        let element = |index: usize| {
            let random = digest(&[seed.to_le_bytes(), (index as u64).to_le_bytes()].concat());
            let small = |bits: u64| (bits % 9) as f64 - 4.0;
            let number = match random % 6 {
                _ if self.is_floating() => {
                    Complex(small(random >> 8), if self.is_complex() { small(random >> 24) } else { 0.0 })
                }
                0 => Whole(0),
                1 => Whole(u128::MAX),
                2 => Whole(1 << (8 * size - 1)),
                _ => Whole(u128::from(random >> 8).wrapping_mul(0x9e37_79b9_7f4a_7c15_f39c_c060_5ced_c835)),
            };
            let same = like.and_then(|like| like.chunks_exact(size).nth(index)).filter(|_| random >> 40 & 1 == 0);
            same.map_or_else(|| self.encode(number), <[u8]>::to_vec)
        };
        (0..count as usize).flat_map(element).collect()
    }

    /// Whether the model can compute with these elements.
    pub fn is_exact(self, bytes: &[u8]) -> bool {
        bytes.chunks_exact(self.size() as usize).all(|element| match self.decode(element) {
            Whole(_) => true,
            Complex(re, im) => [re, im]
                .iter()
                .all(|part| part.fract() == 0.0 && part.abs() < EXACT && (*part == 0.0 || part.abs() >= 1.0)),
        })
    }

    /// The target's bytes after the operation.
    pub fn apply(self, target: &[u8], operand: &[u8], compare: &[u8]) -> Vec<u8> {
        let size = self.size() as usize;
        let at = |bytes: &[u8], index: usize| bytes.chunks_exact(size).nth(index).map(|element| self.decode(element));
        let element = |(index, old)| {
            let old = self.decode(old);
            self.encode(self.combine(old, at(operand, index).unwrap_or(old), at(compare, index).unwrap_or(old)))
        };
        target.chunks_exact(size).enumerate().flat_map(element).collect()
    }

    fn combine(self, old: Number, new: Number, compare: Number) -> Number {
        let order = |left, right| match (left, right) {
            (Whole(left), Whole(right)) if self.is_signed() => (left as i128).cmp(&(right as i128)),
            (Whole(left), Whole(right)) => left.cmp(&right),
            (Complex(left, _), Complex(right, _)) => left.partial_cmp(&right).unwrap_or(Ordering::Equal),
            _ => Ordering::Equal,
        };
        let set = |number| number != Whole(0) && number != Complex(0.0, 0.0);
        let truth = |value: bool| {
            if self.is_floating() { Complex(f64::from(u8::from(value)), 0.0) } else { Whole(value.into()) }
        };
        let swap = |condition: bool| if condition { new } else { old };
        match (self.op, old, new, compare) {
            (abi::MIN, ..) => swap(order(new, old).is_lt()),
            (abi::MAX, ..) => swap(order(new, old).is_gt()),
            (SUM, Whole(a), Whole(b), _) => Whole(a.wrapping_add(b)),
            (SUM, Complex(a, b), Complex(c, d), _) => Complex(a + c, b + d),
            (PROD, Whole(a), Whole(b), _) => Whole(a.wrapping_mul(b)),
            (PROD, Complex(a, b), Complex(c, d), _) if self.is_complex() => Complex(a * c - b * d, a * d + b * c),
            (PROD, Complex(a, _), Complex(c, _), _) => Complex(a * c, 0.0),
            (LOR, ..) => truth(set(old) || set(new)),
            (LAND, ..) => truth(set(old) && set(new)),
            (LXOR, ..) => truth(set(old) != set(new)),
            (BOR, Whole(a), Whole(b), _) => Whole(a | b),
            (BAND, Whole(a), Whole(b), _) => Whole(a & b),
            (BXOR, Whole(a), Whole(b), _) => Whole(a ^ b),
            (ATOMIC_WRITE, ..) => new,
            (CSWAP, ..) => swap(compare == old),
            (CSWAP_NE, ..) => swap(compare != old),
            (CSWAP_LE, ..) => swap(order(compare, old).is_le()),
            (CSWAP_LT, ..) => swap(order(compare, old).is_lt()),
            (CSWAP_GE, ..) => swap(order(compare, old).is_ge()),
            (CSWAP_GT, ..) => swap(order(compare, old).is_gt()),
            (MSWAP, Whole(a), Whole(b), Whole(mask)) => Whole(b & mask | a & !mask),
            _ => old,
        }
    }

    fn decode(self, element: &[u8]) -> Number {
        let word = |bytes: &[u8]| bytes.iter().rev().fold(0, |word: u128, &byte| word << 8 | u128::from(byte));
        if !self.is_floating() {
            let spare = 128 - 8 * element.len();

            return Whole(if self.is_signed() {
                ((word(element) << spare) as i128 >> spare) as u128
            } else {
                word(element)
            });
        }
        let mut parts = element.chunks_exact(self.part()).map(word).map(|bits| match self.part() {
            4 => f32::from_bits(bits as u32).into(),
            8 => f64::from_bits(bits as u64),
            _ => {
                let (top, fraction) = if self.x87 { (bits >> 64, bits >> 11) } else { (bits >> 112, bits >> 60) };
                let exponent = ((top & 0x7fff) as u64).saturating_sub(16383 - 1023).min(0x7ff);
                let value =
                    f64::from_bits((top as u64 & 0x8000) << 48 | exponent << 52 | fraction as u64 & ((1 << 52) - 1));
                let significant = if self.x87 { bits & ((1 << 80) - 1) } else { bits };
                if self.long_double(value) == significant { value } else { f64::NAN }
            }
        });
        Complex(parts.next().unwrap_or(0.0), parts.next().unwrap_or(0.0))
    }

    fn long_double(self, value: f64) -> u128 {
        let bits = u128::from(value.to_bits());
        let (sign, fraction) = (bits >> 63 << 15, bits & ((1 << 52) - 1));
        let (exponent, one) = if value == 0.0 { (0, 0) } else { ((bits >> 52 & 0x7ff) + 16383 - 1023, 1 << 63) };
        if self.x87 {
            (sign | exponent) << 64 | one | fraction << 11
        } else {
            (sign | exponent) << 112 | fraction << 60
        }
    }

    fn encode(self, number: Number) -> Vec<u8> {
        let float = |value: f64| match self.part() {
            4 => (value as f32).to_bits().into(),
            8 => value.to_bits().into(),
            _ => self.long_double(value),
        };
        let words = match number {
            Whole(word) => [word, 0],
            Complex(re, im) => [float(re), float(im)],
        };
        words
            .iter()
            .flat_map(|word| word.to_le_bytes().into_iter().take(self.part()))
            .take(self.size() as usize)
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn signed_and_unsigned_types_compare_differently() {
        let min = |datatype| Atomic { datatype, op: abi::MIN, x87: false }.apply(&[1], &[0xff], &[]);
        assert_eq!((min(INT8), min(UINT8)), (vec![0xff], vec![1]));
    }

    #[test]
    fn long_double_has_both_layouts() {
        for (x87, minus_three) in [(true, 0xc000_c000_0000_0000_0000_u128), (false, 0xc000_8000 << 96)] {
            let sum = Atomic { datatype: LONG_DOUBLE, op: SUM, x87 };
            let value = |value| sum.encode(Complex(value, 0.0));
            assert_eq!(sum.apply(&value(1.0), &value(-4.0), &[]), minus_three.to_le_bytes());
            assert!(sum.is_exact(&value(0.0)) && !sum.is_exact(&[0x3f; 16]));
        }
    }
}
