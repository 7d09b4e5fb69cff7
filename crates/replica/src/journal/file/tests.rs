use recipe_core::Entropy;

use super::*;

#[test]
fn a_file_that_is_written_over_another_shows_its_own_damage_alone() {
    let entropy = &mut Entropy::from_system();
    let vault = Vault {
        cluster: ClusterId([0; 16]),
        secret: Secret::generate(entropy),
        former: Vec::new(),
    };
    let name = FileName { number: 1, kind: FileKind::Journal };
    let [mut bytes, new] = [20, 3].map(|records| {
        let mut writer = FileWriter::new(name, &vault, entropy);
        (0..records).for_each(|_| writer.record(|out| out.extend([records; 50])));
        writer.take().1
    });
    bytes[..new.len()].copy_from_slice(&new);
    let read = |bytes: &[u8]| {
        let mut reader = FileReader::new(name);
        reader.feed(bytes, true);
        let records = std::iter::from_fn(|| reader.next_record(&vault).unwrap()).count();
        (records, reader.is_damaged())
    };
    assert_eq!(read(&bytes), (3, false));
    for (place, expected) in
        [(new.len() - 1, (2, false)), (HEADER_BYTES + 30, (0, true)), (40, (0, true))]
    {
        let mut altered = bytes.clone();
        altered[place] ^= 1;
        assert_eq!(read(&altered), expected);
    }
}
