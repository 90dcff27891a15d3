//! Zhuge's objects: events, users and platforms.

use std::collections::BTreeMap;
use std::ops::Deref;

use jiff::civil::DateTime;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::Properties;

/// What every kind of object has. A named getter gives an empty text, or 0, for a property that is missing.
#[derive(Clone, Debug)]
pub struct Object {
    kind: String,
    system: Properties,
    custom: Properties,
    upload: Properties,
}

impl Object {
    /// Reads a message that has one object.
    pub(super) fn parse(message: &[u8]) -> serde_json::Result<Self> {
        type Map = BTreeMap<String, Box<RawValue>>;
        #[derive(Deserialize)]
        struct Inner {
            dt: String,
            pr: Map,
        }
        let mut upload: Map = serde_json::from_slice(message)?;
        let data = upload.remove("data").ok_or_else(|| serde::de::Error::missing_field("data"))?;
        let [Inner { dt, pr }] = serde_json::from_str(data.get())?;
        let mut system = Properties::default();
        let mut custom = Properties::default();
        for (name, value) in pr {
            match name.strip_prefix('$') {
                Some(bare) => system.0.insert(bare.into(), value),
                None => custom.0.insert(name.strip_prefix('_').unwrap_or(&name).into(), value),
            };
        }
        Ok(Self { kind: dt, system, custom, upload: Properties(upload) })
    }

    /// Its `dt`: `evt`, `usr` or `pl`.
    pub fn kind(&self) -> &str {
        &self.kind
    }

    /// The properties that Zhuge sets, named without their `$`.
    pub fn system(&self) -> &Properties {
        &self.system
    }

    /// The properties that the application sets, named without their `_`.
    pub fn custom(&self) -> &Properties {
        &self.custom
    }

    /// The properties of the upload that it came in, such as `ua` and `sdk`.
    pub fn upload(&self) -> &Properties {
        &self.upload
    }

    /// All three sets in one, the system ones with their `$` and the custom ones with their `_`.
    pub fn properties(&self) -> Properties {
        let mut all = Properties::default();
        for (prefix, set) in [("", &self.upload), ("$", &self.system), ("_", &self.custom)] {
            for (name, value) in &set.0 {
                all.0.insert(format!("{prefix}{name}"), value.clone());
            }
        }
        all
    }

    /// The application's own id of the user; empty for one who is anonymous.
    pub fn cuid(&self) -> String {
        self.system.text_or("cuid", "")
    }

    /// Zhuge's id of the user; 0 in a topic from before id mapping.
    pub fn zhuge_id(&self) -> i64 {
        self.system.get_or("zg_zgid", 0).unwrap_or(0)
    }

    /// When it happened, in milliseconds since 1970. A platform may not say.
    pub fn created_at(&self) -> Option<i64> {
        self.system.get("ct").ok()?
    }

    /// The client's address.
    pub fn ip(&self) -> String {
        self.upload.text_or("ip", "")
    }

    /// The client's user agent.
    pub fn user_agent(&self) -> String {
        self.upload.text_or("ua", "")
    }

    /// The id of the client's device.
    pub fn device_id(&self) -> String {
        let user = serde_json::from_str(&self.upload.text_or("usr", "{}")).unwrap_or_default();
        Properties(user).text_or("did", "")
    }

    /// When it was uploaded, by the client's clock.
    pub fn upload_time(&self) -> Option<DateTime> {
        DateTime::strptime("%Y-%m-%d %H:%M:%S", self.upload.text_or("ut", "")).ok()
    }
}

macro_rules! kinds {
    ($($(#[$about:meta])* $kind:ident { $($(#[$doc:meta])* $getter:ident: $property:literal,)* })*) => {$(
        $(#[$about])*
        #[derive(Clone, Debug)]
        pub struct $kind(pub(super) Object);

        impl Deref for $kind {
            type Target = Object;

            fn deref(&self) -> &Object {
                &self.0
            }
        }

        impl $kind {$(
            $(#[$doc])*
            pub fn $getter(&self) -> String {
                self.system().text_or($property, "")
            }
        )*}
    )*};
}

kinds! {
    /// Something that a user did.
    Event {
        /// The event's name.
        name: "eid",
        /// The event's own id.
        uuid: "uuid",
        /// The id of its session.
        session_id: "sid",
    }
    /// A user's profile.
    User {}
    /// A user's device.
    Platform {
        /// Its operating system.
        os: "os",
        /// Its brand.
        brand: "br",
        /// Its model.
        model: "dv",
        /// Its mobile carrier.
        carrier: "cr",
        /// Its IMEI.
        imei: "imei",
        /// Its screen's resolution.
        resolution: "rs",
        /// Its language.
        language: "lang",
    }
}

/// An object of any of the three kinds.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Data {
    /// `dt` is `evt`.
    Event(Event),
    /// `dt` is `usr`.
    User(User),
    /// `dt` is `pl`.
    Platform(Platform),
}

impl Deref for Data {
    type Target = Object;

    fn deref(&self) -> &Object {
        let (Self::Event(Event(object)) | Self::User(User(object)) | Self::Platform(Platform(object))) = self;
        object
    }
}
