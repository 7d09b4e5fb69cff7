//! The key-value service's common commands, each as a method of both a client and a pipeline.

use crate::{
    CallError, Client, Pipeline,
    driver::Shape,
    pipeline::Effect::{self, MayWrite, Reads},
};

macro_rules! commands {
    ($(
        #[doc = $doc:literal]
        fn $name:ident($pipeline:ident $(, $argument:ident: $type:ty)*) -> $reply:ty $body:block
    )+) => {
        impl Pipeline {$(
            #[doc = concat!("Adds [`", stringify!($name), "`](Client::", stringify!($name), ").")]
            pub fn $name(&mut self $(, $argument: $type)*) -> &mut Self {
                let $pipeline = self;
                $body
            }
        )+}

        impl Client {$(
            #[doc = $doc]
            pub async fn $name(&self $(, $argument: $type)*) -> Result<$reply, CallError> {
                let mut pipeline = Pipeline::new();
                pipeline.$name($($argument),*);
                self.one(pipeline, Shape::Plain).await
            }
        )+}
    };
}

commands! {
    /// `GET`: a key's value.
    fn get(to, key: impl AsRef<[u8]>) -> Option<Vec<u8>> {
        to.push(Reads, &[b"GET", key.as_ref()])
    }
    /// `MGET`: the values of several keys, at one moment.
    fn mget(to, keys: impl IntoIterator<Item: AsRef<[u8]>>) -> Vec<Option<Vec<u8>>> {
        to.push_each(Reads, &[b"MGET"], keys)
    }
    /// `EXISTS`: how many of these keys have values.
    fn exists(to, keys: impl IntoIterator<Item: AsRef<[u8]>>) -> u64 {
        to.push_each(Reads, &[b"EXISTS"], keys)
    }
    /// `STRLEN`: the length of a key's value, or 0.
    fn strlen(to, key: impl AsRef<[u8]>) -> u64 {
        to.push(Reads, &[b"STRLEN", key.as_ref()])
    }
    /// `DBSIZE`: how many keys there are.
    fn dbsize(to) -> u64 {
        to.push(Reads, &[b"DBSIZE"])
    }
    /// `SET`: gives a key a value.
    fn set(to, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> () {
        to.push(MayWrite, &[b"SET", key.as_ref(), value.as_ref()])
    }
    /// `SET NX`: gives a key a value if it has none. Returns whether it did.
    fn set_if_absent(to, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> bool {
        to.push(MayWrite, &[b"SET", key.as_ref(), value.as_ref(), b"NX"])
    }
    /// `SET XX`: gives a key a value if it has one. Returns whether it did.
    fn set_if_present(to, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> bool {
        to.push(MayWrite, &[b"SET", key.as_ref(), value.as_ref(), b"XX"])
    }
    /// `SET IFEQ`: gives a key the `new` value if it has the `old`. Returns whether it did.
    fn compare_and_set(to, key: impl AsRef<[u8]>, old: impl AsRef<[u8]>, new: impl AsRef<[u8]>) -> bool {
        to.push(MayWrite, &[b"SET", key.as_ref(), new.as_ref(), b"IFEQ", old.as_ref()])
    }
    /// `SET GET`: gives a key a value, and returns the one that it had.
    fn swap(to, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> Option<Vec<u8>> {
        to.push(MayWrite, &[b"SET", key.as_ref(), value.as_ref(), b"GET"])
    }
    /// `MSET`: gives several keys values, at one moment.
    fn mset(to, pairs: &[(impl AsRef<[u8]>, impl AsRef<[u8]>)]) -> () {
        let words = pairs.iter().flat_map(|(key, value)| [key.as_ref(), value.as_ref()]);
        to.push_each(MayWrite, &[b"MSET"], words)
    }
    /// `APPEND`: lengthens a key's value, and returns its new length.
    fn append(to, key: impl AsRef<[u8]>, tail: impl AsRef<[u8]>) -> u64 {
        to.push(MayWrite, &[b"APPEND", key.as_ref(), tail.as_ref()])
    }
    /// `INCR`: adds one to a key's number, and returns the sum.
    fn incr(to, key: impl AsRef<[u8]>) -> i64 {
        to.push(MayWrite, &[b"INCR", key.as_ref()])
    }
    /// `INCRBY`: adds to a key's number, and returns the sum.
    fn incr_by(to, key: impl AsRef<[u8]>, step: i64) -> i64 {
        to.push(MayWrite, &[b"INCRBY", key.as_ref(), itoa::Buffer::new().format(step).as_bytes()])
    }
    /// `DEL`: deletes keys, and returns how many had values.
    fn del(to, keys: impl IntoIterator<Item: AsRef<[u8]>>) -> u64 {
        to.push_each(MayWrite, &[b"DEL"], keys)
    }
    /// `GETDEL`: deletes a key, and returns the value that it had.
    fn get_del(to, key: impl AsRef<[u8]>) -> Option<Vec<u8>> {
        to.push(MayWrite, &[b"GETDEL", key.as_ref()])
    }
}

impl Pipeline {
    pub(crate) fn push_each(
        &mut self,
        effect: Effect,
        first: &[&[u8]],
        rest: impl IntoIterator<Item: AsRef<[u8]>>,
    ) -> &mut Self {
        let rest: Vec<_> = rest.into_iter().collect();
        let words: Vec<_> = first.iter().copied().chain(rest.iter().map(AsRef::as_ref)).collect();
        self.push(effect, &words)
    }
}
