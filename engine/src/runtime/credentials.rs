//! What a node proves to the other nodes of its host, before they share memory.

use vcast_transport::{Credentials, Proof};
use vcast_wire::header::VERSION;
use vcast_wire::key::{self, Keyring};

/// A node's keys, or none if it is `insecure`. Two nodes accept each other's proofs if they would open each other's datagrams.
pub struct NodeKeys(pub Option<Keyring>);

impl Credentials for NodeKeys {
    fn prove(&self, challenge: &[u8]) -> Proof {
        match &self.0 {
            Some(keys) => key::prove(keys, &[&[VERSION], challenge].concat()),
            None => [VERSION; size_of::<Proof>()],
        }
    }

    fn verify(&self, challenge: &[u8], proof: &Proof) -> bool {
        match &self.0 {
            Some(keys) => key::verify(keys, &[&[VERSION], challenge].concat(), proof),
            None => *proof == self.prove(challenge),
        }
    }
}
