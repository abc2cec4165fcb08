//! A keyed permutation of the numbers with a given count of digits. It is part of the stored format.
//!
//! This is FF1 of NIST SP 800-38G, with AES-128 and radix 10, on machine words: up to 18 digits, each
//! round is one block. The `fpe` crate computes the same on big integers, which takes over half as long
//! as a whole request, so it only checks this in the tests.

use std::fmt;
use std::ops::RangeInclusive;

use aes::Aes128;
use aes::cipher::consts::U16;
use aes::cipher::{
    BlockCipherEncBackend, BlockCipherEncClosure, BlockCipherEncrypt, BlockSizeUser, KeyInit,
};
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
        self.walk(
            self.least + counter.unsigned_abs() - 1,
            period,
            Direction::Encrypt,
        ) as i64
    }

    /// `None` if the number has another length.
    pub fn counter(&self, number: i64, period: Option<Period>) -> Option<i64> {
        let number = number.unsigned_abs();
        let fits = (self.least..10 * self.least).contains(&number);
        fits.then(|| (self.walk(number, period, Direction::Decrypt) - self.least + 1) as i64)
    }

    /// Steps on past the values with a leading zero. The cycle comes back to `value` at the latest.
    fn walk(&self, mut value: u64, period: Option<Period>, direction: Direction) -> u64 {
        let tweak = (period.unwrap_or(0) as u32).to_be_bytes();
        loop {
            value = self.permute(value, &tweak, direction);
            if value >= self.least {
                return value;
            }
        }
    }

    /// FF1 itself. `tweak` has at most 11 bytes.
    fn permute(&self, mut value: u64, tweak: &[u8], direction: Direction) -> u64 {
        self.cipher.encrypt_with_backend(Rounds {
            scramble: self,
            value: &mut value,
            tweak,
            direction,
        });
        value
    }
}

#[derive(Clone, Copy)]
enum Direction {
    Encrypt,
    Decrypt,
}

/// All the rounds in one call of the cipher, which sets itself up for each.
struct Rounds<'a> {
    scramble: &'a Scramble,
    value: &'a mut u64,
    tweak: &'a [u8],
    direction: Direction,
}

impl BlockSizeUser for Rounds<'_> {
    type BlockSize = U16;
}

impl BlockCipherEncClosure for Rounds<'_> {
    #[inline(always)]
    fn call<B: BlockCipherEncBackend<BlockSize = U16>>(self, backend: &B) {
        let aes = |input: u128| {
            let mut block = input.to_be_bytes().into();
            backend.encrypt_block_inplace(&mut block);
            u128::from_be_bytes(block.into())
        };
        let Scramble { digits, halves, .. } = *self.scramble;
        let (length, tweak_length) = (digits as u8, self.tweak.len() as u8);
        let header = [
            1,
            2,
            1,
            0,
            0,
            10,
            ROUNDS,
            length / 2,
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
        padded[..self.tweak.len()].copy_from_slice(self.tweak);
        // What every round's block has in common, and the room of a half at its end.
        let fixed = aes(u128::from_be_bytes(header)) ^ u128::from_be_bytes(padded);
        let half_bits = 8 * ((halves[1] - 1).ilog2() / 8 + 1);
        // What a round adds to one half, given the other; and how many values that one has.
        let term = |round: u8, other: u64| {
            let block = aes(fixed ^ (u128::from(round) << half_bits | u128::from(other)));
            let size = halves[usize::from(round % 2)];
            ((block >> 64) as u64 % size, size)
        };
        let wrapped = |sum: u64, size| sum.checked_sub(size).unwrap_or(sum);
        let (mut a, mut b) = (*self.value / halves[1], *self.value % halves[1]);
        for round in 0..ROUNDS {
            (a, b) = match self.direction {
                Direction::Encrypt => {
                    let (term, size) = term(round, b);
                    (b, wrapped(a + term, size))
                }
                Direction::Decrypt => {
                    let (term, size) = term(ROUNDS - 1 - round, a);
                    (wrapped(b + size - term, size), a)
                }
            };
        }
        *self.value = a * halves[1] + b;
    }
}

#[cfg(test)]
mod tests {
    use fpe::ff1::{FF1, FlexibleNumeralString};

    use super::*;

    #[test]
    fn nists_first_two_samples_hold() {
        let scramble = Scramble::new(Key(0x2b7e_1516_28ae_d2a6_abf7_1588_09cf_4f3c), 10);
        assert_eq!(
            scramble.permute(123_456_789, b"", Direction::Encrypt),
            2_433_477_484
        );
        assert_eq!(
            scramble.permute(123_456_789, b"9876543210", Direction::Encrypt),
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
            assert_eq!(scramble.permute(value, &tweak, Direction::Encrypt), theirs);
            assert_eq!(scramble.permute(theirs, &tweak, Direction::Decrypt), value);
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
