//! Makes messages that name themselves, and checks integrity, FIFO order and that gaps are exact.

use std::collections::BTreeMap;

use crate::{Gap, Warning};

/// A broken guarantee.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct Violation(String);

impl From<String> for Violation {
    fn from(what: String) -> Self {
        Self(what)
    }
}

impl From<Violation> for String {
    fn from(violation: Violation) -> Self {
        violation.0
    }
}

/// Writes message `number` of `publisher`. It has at least 8 bytes.
pub fn write(publisher: &str, number: u64, bytes: &mut [u8]) {
    let salt =
        publisher.bytes().fold(number as usize ^ bytes.len(), |salt, byte| salt * 31 % 65_521 + usize::from(byte));
    for (index, byte) in bytes.iter_mut().enumerate() {
        *byte = (index * 7 + salt) as u8;
    }
    bytes[..8].copy_from_slice(&number.to_le_bytes());
}

/// What one subscriber has been told of one publisher's messages.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Account {
    /// The first and the last number that was delivered or reported missed, or 0.
    pub first: u64,
    pub last: u64,
    pub delivered: u64,
    pub missed: u64,
}

#[derive(Default)]
pub struct Judge {
    pub warnings: Vec<Warning>,
    accounts: BTreeMap<String, Account>,
    expected: Vec<u8>,
}

impl Judge {
    pub fn account(&self, publisher: &str) -> Account {
        self.accounts.get(publisher).copied().unwrap_or_default()
    }

    fn enter(&mut self, publisher: &str, first: u64, count: u64) -> Result<&mut Account, Violation> {
        let Account { last, .. } = self.account(publisher);
        if count == 0 || (last > 0 && first != last + 1) {
            return Err(Violation(format!("{count} of {publisher} from {first} on came after {last}")));
        }
        let account = self.accounts.entry(publisher.to_owned()).or_insert(Account { first, ..Account::default() });
        account.last = first + count - 1;
        Ok(account)
    }

    pub fn message(&mut self, publisher: &str, bytes: &[u8]) -> Result<(), Violation> {
        let number = bytes.first_chunk().map(|number| u64::from_le_bytes(*number));
        self.expected.resize(bytes.len(), 0);
        number.inspect(|&number| write(publisher, number, &mut self.expected));
        let number = number.filter(|_| self.expected == bytes);
        let number = number.ok_or_else(|| Violation(format!("{publisher} never sent these {} bytes", bytes.len())))?;
        self.enter(publisher, number, 1)?.delivered += 1;
        Ok(())
    }

    pub fn gap(&mut self, gap: &Gap) -> Result<(), Violation> {
        self.enter(gap.publisher.name(), gap.first, gap.count)?.missed += gap.count;
        Ok(())
    }
}
