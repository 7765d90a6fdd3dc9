//! The wire forms of the types that vcast's API also shows.
//!
//! Those types implement no trait of serde, which would make it a public dependency and tie them to the wire. A field
//! of such a type is marked `#[serde(with = "form")]`.

use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::channel_message::{Collect, Outcome};
use super::control::Member;
use super::frame::Order;
use super::ids::{Incarnation, LineageId};

pub(crate) trait HasForm {
    type Form: Serialize + DeserializeOwned;

    fn to_form(&self) -> Self::Form;
    fn from_form(form: Self::Form) -> Self;
}

pub(crate) fn serialize<T: HasForm, S: Serializer>(value: &T, serializer: S) -> Result<S::Ok, S::Error> {
    value.to_form().serialize(serializer)
}

pub(crate) fn deserialize<'de, T: HasForm, D: Deserializer<'de>>(deserializer: D) -> Result<T, D::Error> {
    T::Form::deserialize(deserializer).map(T::from_form)
}

impl<T: HasForm> HasForm for Option<T> {
    type Form = Option<T::Form>;

    fn to_form(&self) -> Self::Form {
        self.as_ref().map(T::to_form)
    }

    fn from_form(form: Self::Form) -> Self {
        form.map(T::from_form)
    }
}

impl<T: HasForm> HasForm for Vec<T> {
    type Form = Vec<T::Form>;

    fn to_form(&self) -> Self::Form {
        self.iter().map(T::to_form).collect()
    }

    fn from_form(form: Self::Form) -> Self {
        form.into_iter().map(T::from_form).collect()
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct MemberForm {
    id: [u8; 16],
    name: Arc<str>,
}

impl HasForm for Member {
    type Form = MemberForm;

    fn to_form(&self) -> MemberForm {
        MemberForm { id: self.id.0, name: self.name.clone() }
    }

    fn from_form(form: MemberForm) -> Self {
        Self { id: Incarnation(form.id), name: form.name }
    }
}

/// A type with one field travels as that field.
macro_rules! form_of_newtype {
    ($type:ident as $form:ty) => {
        impl HasForm for $type {
            type Form = $form;

            fn to_form(&self) -> $form {
                self.0
            }

            fn from_form(form: $form) -> Self {
                Self(form)
            }
        }
    };
}

form_of_newtype!(Incarnation as [u8; 16]);
form_of_newtype!(LineageId as u64);

/// An enum travels as its variant's place in the list given here, so a new variant goes last.
macro_rules! form_of_enum {
    ($type:ident as $form:ident: $($variant:ident),*) => {
        #[derive(Serialize, Deserialize)]
        pub(crate) enum $form { $($variant),* }

        impl HasForm for $type {
            type Form = $form;

            fn to_form(&self) -> $form {
                match self { $(Self::$variant => $form::$variant),* }
            }

            fn from_form(form: $form) -> Self {
                match form { $($form::$variant => Self::$variant),* }
            }
        }
    };
}

form_of_enum!(Order as OrderForm: Fifo, Causal, Total, Safe);
form_of_enum!(Collect as CollectForm: First, Majority, All, Responsible);
form_of_enum!(Outcome as OutcomeForm: Answered, Failed, TimedOut, InDoubt, NotSent);
