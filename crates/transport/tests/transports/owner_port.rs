//! The owner's port, beside another transport. TCP stands in for that one.

use recipe_transport::{TcpTransport, WithOwnerPort};

use crate::end::{End, sealed, seat, to};
use crate::suite::Fabric;
use crate::tcp::Loopback;

const OWNER: u8 = 0;

#[tokio::test]
async fn it_carries_the_owners_frames_and_none_between_seats() {
    let fabric = Loopback::new();
    let direct = TcpTransport::new(fabric.addresses(), Some(fabric.listener(2)));
    let mut two = End::new(WithOwnerPort::new(direct, fabric.listener(3)));
    let (mut one, mut owner) =
        (fabric.end(1), End::new(TcpTransport::new([(seat(2), fabric.address(3))], None)));

    let back_to_one = one.pass(to(2), &sealed(1, 2), &mut two).await;
    owner.transport.send(to(2), &sealed(1, 2));
    let back_to_owner = owner.pass(to(2), &sealed(OWNER, 2), &mut two).await;
    assert_ne!(back_to_one, back_to_owner);
    assert!(two.inbox.is_empty());
    assert_eq!(two.transport.dropped().foreign, 1);

    two.transport.send(back_to_owner, &sealed(2, 1));
    two.pass(back_to_owner, &sealed(2, OWNER), &mut owner).await;
    assert!(owner.inbox.is_empty());
    two.pass(back_to_one, &sealed(2, 1), &mut one).await;
    two.pass(to(1), &sealed(2, 1), &mut one).await;
}
