//! A keyed permutation of the numbers with a given count of digits. It is part of the stored format.
//!
//! This is FF1 of NIST SP 800-38G, with AES-128 and radix 10, on machine words: up to 18 digits, each
//! round is one block. The `fpe` crate computes the same on big integers, which takes over half as long
//! as a whole request, so it only checks this in the tests.

use std::fmt;
use std::ops::RangeInclusive;

use aes::Aes128;
use aes::cipher::{BlockCipherEncrypt, KeyInit};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::Period;

/// FF1 needs a million values, and an `i64` holds every number of 18 digits.
pub(crate) const DIGITS: RangeInclusive<u32> = 6..=18;
const ROUNDS: u8 = 10;

#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub(crate) struct Key(u128);

impl Key {
    /// The same for the same secret and tag, so a tag that is lost and registered again keeps it.
    pub fn derive(secret: &str, tag: &str) -> Self {
        let hash = Sha256::digest([secret, "/", tag].concat());
        Self(u128::from_be_bytes(std::array::from_fn(|at| hash[at])))
    }
}

impl TryFrom<String> for Key {
    type Error = &'static str;

    fn try_from(hex: String) -> Result<Self, Self::Error> {
        let key = u128::from_str_radix(&hex, 16)
            .ok()
            .filter(|_| hex.len() == 32);
        key.map(Self).ok_or("the key is not 32 hex digits")
    }
}

impl From<Key> for String {
    fn from(key: Key) -> Self {
        format!("{:032x}", key.0)
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Key(..)")
    }
}

pub(super) struct Scramble {
    cipher: Aes128,
    digits: u32,
    /// How many values the left half has, and the right.
    halves: [u64; 2],
    /// The least number of this length.
    least: u64,
}

impl Scramble {
    pub fn new(key: Key, digits: u32) -> Self {
        Self {
            cipher: Aes128::new(&key.0.to_be_bytes().into()),
            digits,
            halves: [digits / 2, digits - digits / 2].map(|half| 10_u64.pow(half)),
            least: 10_u64.pow(digits - 1),
        }
    }

    pub fn capacity(&self) -> i64 {
        9 * self.least as i64
    }

    /// The number of a counter from 1 to the capacity.
    pub fn number(&self, counter: i64, period: Option<Period>) -> i64 {
        let rounds = self.rounds_in(period);
        self.walk(self.least + counter.unsigned_abs() - 1, |x| {
            rounds.encrypt(x)
        }) as i64
    }

    /// `None` if the number has another length.
    pub fn counter(&self, number: i64, period: Option<Period>) -> Option<i64> {
        let (number, rounds) = (number.unsigned_abs(), self.rounds_in(period));
        let fits = (self.least..10 * self.least).contains(&number);
        fits.then(|| (self.walk(number, |x| rounds.decrypt(x)) - self.least + 1) as i64)
    }

    /// Steps on past the values with a leading zero. The cycle comes back to `from` at the latest.
    fn walk(&self, from: u64, step: impl Fn(u64) -> u64) -> u64 {
        let mut value = step(from);
        while value < self.least {
            value = step(value);
        }
        value
    }

    fn rounds_in(&self, period: Option<Period>) -> Rounds<'_> {
        self.rounds(&(period.unwrap_or(0) as u32).to_be_bytes())
    }

    /// `tweak` has at most 11 bytes.
    fn rounds(&self, tweak: &[u8]) -> Rounds<'_> {
        let (left, length, tweak_length) =
            (self.digits as u8 / 2, self.digits as u8, tweak.len() as u8);
        let header = [
            1,
            2,
            1,
            0,
            0,
            10,
            ROUNDS,
            left,
            0,
            0,
            0,
            length,
            0,
            0,
            0,
            tweak_length,
        ];
        let mut padded = [0; 16];
        padded[..tweak.len()].copy_from_slice(tweak);
        Rounds {
            scramble: self,
            fixed: self.block(u128::from_be_bytes(header)) ^ u128::from_be_bytes(padded),
            half_bits: 8 * ((self.halves[1] - 1).ilog2() / 8 + 1),
        }
    }

    fn block(&self, input: u128) -> u128 {
        let mut block = input.to_be_bytes().into();
        self.cipher.encrypt_block(&mut block);
        u128::from_be_bytes(block.into())
    }
}

struct Rounds<'a> {
    scramble: &'a Scramble,
    /// What every round's block has in common: the chained header, and the tweak.
    fixed: u128,
    /// The room of a half, at the end of the block.
    half_bits: u32,
}

impl Rounds<'_> {
    /// What a round adds to one half, given the other; and how many values that one has.
    fn term(&self, round: u8, other: u64) -> (u64, u64) {
        let input = self.fixed ^ (u128::from(round) << self.half_bits | u128::from(other));
        let size = self.scramble.halves[usize::from(round % 2)];
        ((self.scramble.block(input) >> 64) as u64 % size, size)
    }

    fn encrypt(&self, value: u64) -> u64 {
        let right = self.scramble.halves[1];
        let (a, b) = (0..ROUNDS).fold((value / right, value % right), |(a, b), round| {
            let (term, size) = self.term(round, b);
            (b, (a + term) % size)
        });
        a * right + b
    }

    fn decrypt(&self, value: u64) -> u64 {
        let right = self.scramble.halves[1];
        let (a, b) = (0..ROUNDS).rfold((value / right, value % right), |(a, b), round| {
            let (term, size) = self.term(round, a);
            ((b + size - term) % size, a)
        });
        a * right + b
    }
}

#[cfg(test)]
mod tests {
    use fpe::ff1::{FF1, FlexibleNumeralString};

    use super::*;

    #[test]
    fn nists_first_two_samples_hold() {
        let scramble = Scramble::new(Key(0x2b7e_1516_28ae_d2a6_abf7_1588_09cf_4f3c), 10);
        assert_eq!(scramble.rounds(b"").encrypt(123_456_789), 2_433_477_484);
        assert_eq!(
            scramble.rounds(b"9876543210").encrypt(123_456_789),
            6_124_200_773
        );
    }

    #[test]
    fn every_length_agrees_with_another_implementation() {
        let mut rng = fastrand::Rng::with_seed(11);
        for digits in DIGITS.cycle().take(260) {
            let (key, tweak) = (Key(rng.u128(..)), rng.u32(..).to_be_bytes());
            let (scramble, value) = (Scramble::new(key, digits), rng.u64(..10_u64.pow(digits)));
            let numerals = (0..digits)
                .rev()
                .map(|place| (value / 10_u64.pow(place) % 10) as u16);
            let numerals = FlexibleNumeralString::from(numerals.collect::<Vec<_>>());
            let theirs = FF1::<Aes128>::new(&key.0.to_be_bytes(), 10)
                .unwrap()
                .encrypt(&tweak, &numerals);
            let theirs = Vec::from(theirs.unwrap())
                .into_iter()
                .fold(0, |sum, digit| sum * 10 + u64::from(digit));
            let rounds = scramble.rounds(&tweak);
            assert_eq!(
                (rounds.encrypt(value), rounds.decrypt(theirs)),
                (theirs, value)
            );
        }
    }

    #[test]
    fn a_whole_six_digit_domain_is_permuted() {
        let scramble = Scramble::new(Key::derive("secret", "order"), 6);
        let mut seen = vec![false; 1_000_000];
        for counter in 1..=scramble.capacity() {
            seen[scramble.number(counter, None) as usize] = true;
        }
        assert_eq!(scramble.capacity(), 900_000);
        assert!(
            seen.iter()
                .enumerate()
                .all(|(number, &seen)| seen == (number >= 100_000))
        );
    }
}
