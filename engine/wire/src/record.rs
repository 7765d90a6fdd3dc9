//! Records that a later release can lengthen, though they lie in the middle of a message.
//!
//! Postcard writes fields one after another, with nothing to say where a struct ends. A record is therefore written as
//! a string of bytes, which has a length, and its reader skips what follows the fields that it knows.

/// The fields of a record that a later release added. They are passed on with the record, unread.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct LaterFields(pub(crate) Vec<u8>);

/// Makes a record of a struct that derives its fields' encoding with `#[serde(remote = "Self")]`.
/// After `keeping` comes the name of its [`LaterFields`], if it has any.
macro_rules! record {
    ($type:ident $(keeping $later:ident)?) => {
        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                use postcard::ser_flavors::{AllocVec, Flavor};
                use serde::ser::Error;

                // `vcast dump` shows the fields.
                if serializer.is_human_readable() {
                    return $type::serialize(self, serializer);
                }
                let mut fields = postcard::Serializer { output: AllocVec::new() };
                $type::serialize(self, &mut fields).map_err(S::Error::custom)?;
                $(fields.output.try_extend(&self.$later.0).map_err(S::Error::custom)?;)?
                serializer.serialize_bytes(&fields.output.finalize().map_err(S::Error::custom)?)
            }
        }

        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                use serde::de::Error;

                let mut fields = postcard::Deserializer::from_bytes(<&[u8]>::deserialize(deserializer)?);
                let record = $type::deserialize(&mut fields).map_err(D::Error::custom)?;
                $(
                    let $later = LaterFields(fields.finalize().map_err(D::Error::custom)?.to_vec());
                    let record = Self { $later, ..record };
                )?
                Ok(record)
            }
        }
    };
}

pub(crate) use record;
