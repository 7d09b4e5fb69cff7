use std::sync::Arc;

use super::*;
use crate::runtime::Cast;
use crate::store::{Contents, StoreError, Writer};
use crate::{Access, Command, Handover, Register, Reply, Seat, Service, Slot};

/// A command is a key and its value.
struct Pairs;

impl Service for Pairs {
    fn access(&self, _: Command) -> Access {
        Access::Write
    }

    fn read(&self, _: Command, _: &Contents, _: Reply) -> Result<(), StoreError> {
        unreachable!()
    }

    fn write(&self, _: Command, _: &mut Writer, _: Reply) -> Result<(), StoreError> {
        unreachable!()
    }

    fn register<'a>(&self, command: Command<'a>) -> Option<Register<'a>> {
        command.exactly().map(|[value]| Register::Set(command.name(), value))
    }
}

struct Member {
    seat: Seat,
    table: Table,
    log: Log,
}

fn members() -> [Member; 3] {
    [1, 2, 3].map(|number| {
        let (me, members) = (Seat::try_from(number).unwrap(), Seat::all(3).collect());
        let (view, message_bytes, unsettled_bytes) = Default::default();
        let cast =
            Cast { view, me, members, coordinator: me, seats: 3, message_bytes, unsettled_bytes };
        Member {
            seat: me,
            table: Table::new(&cast, Some(Arc::new(Pairs)), &[0; 16]),
            log: Log::default(),
        }
    })
}

impl Member {
    fn write(&mut self, pairs: &[[&str; 2]]) -> Update {
        let mut writer = RequestWriter::default();
        for pair in pairs {
            let bytes = Command::encode(&pair.map(str::as_bytes));
            Command::all_in(&bytes).for_each(|command| writer.write(command));
        }
        let request = writer.finish(self.table.settling.own_updates());
        self.table.note_request(&request);
        self.table.run(&request, 0, &mut self.log).unwrap().unwrap()
    }

    fn take(&mut self, update: &Update) {
        self.table.store_update(update.clone(), &mut self.log);
    }

    fn value(&self, key: &str) -> Option<&[u8]> {
        self.table.latest(key.as_bytes())?.command().arguments().next()
    }

    /// What a handover of this member's records alone has: each slot, whether whole, and its keys.
    fn handed_over(&self) -> Vec<(Slot, bool, Vec<u8>)> {
        let mut handover =
            Handover { records: Default::default(), decided: Default::default(), breach: None };
        for (slot, record) in self.log.notebook().after(0).records {
            handover.records.entry(slot).or_default().push(record);
        }
        super::handover(&mut handover);
        let written = handover.decided.values().map(|batch| Written::read(batch.bytes()).unwrap());
        written
            .map(|it| {
                (it.slot, it.is_whole(), it.commands.map(|command| command.name()[0]).collect())
            })
            .collect()
    }
}

fn gossip(members: &mut [Member; 3]) {
    for from in [0, 1, 2, 0, 1, 2] {
        let (seat, news) = (members[from].seat, members[from].table.settling.take_news());
        for member in members.iter_mut() {
            news.into_iter().for_each(|news| member.table.settling.handle(seat, news));
            member.table.settle(usize::MAX, &mut member.log);
        }
    }
}

#[test]
fn writes_settle_in_the_order_of_versions_once_every_member_has_them() {
    let mut all = members();
    let (second, first) = (all[1].write(&[["k", "2"]]), all[0].write(&[["k", "1"]]));
    all[0].take(&second);
    all[1].take(&first);
    all[2].take(&second);
    gossip(&mut all);
    assert!(
        all.iter().all(|member| member.log.last_index() == 0 && member.value("k") == Some(b"2"))
    );

    all[2].take(&first);
    gossip(&mut all);
    for Member { table, log, .. } in &all {
        let slots = [1, 2].map(|index| log.position(index).unwrap().rank);
        assert_eq!((slots, log.committed(), log.notebook().weight()), ([0x11, 0x12], 2, 0));
        assert!(table.latest(b"k").is_none());
    }
}

#[test]
fn a_write_back_that_comes_after_its_key_has_settled_changes_nothing() {
    let mut all = members();
    let update = all[0].write(&[["k", "old"]]);
    let late = all[0].table.latest(b"k").unwrap().clone();
    all[1..].iter_mut().for_each(|member| member.take(&update));
    gossip(&mut all);
    let Member { table, log, .. } = &mut all[1];
    table.store(late, log);
    assert_eq!((all[1].value("k"), all[1].log.notebook().span()), (None, None));
}

#[test]
fn a_superseded_write_back_still_shows_in_the_handover() {
    let [mut writer, mut rival, _] = members();
    writer.write(&[["a", "1"], ["b", "1"], ["c", "1"]]);
    rival.write(&[["c", "2"]]);
    for key in [b"c", b"a", b"a"] {
        rival.table.store(writer.table.latest(key).unwrap().clone(), &mut rival.log);
    }
    assert_eq!(rival.value("c"), Some(&b"2"[..]));
    assert_eq!(rival.handed_over(), [(0x11, false, b"ac".to_vec()), (0x12, true, b"c".to_vec())]);
}
