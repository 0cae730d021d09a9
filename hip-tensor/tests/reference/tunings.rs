//! One device under every tuning, since no tuning may change a result.

use std::sync::Mutex;

use hip_tensor::{Device, Stream};

const FAMILIES: [&str; 8] = ["vega", "cdna", "cdna4", "rdna", "rdna4", "mi450", "nvidia", "cpu"];

/// Streams of the best device, each with its tuning's name. The device's own tuning comes first.
///
/// Each family also comes with a single compute unit. A small case fills such a device, and so gets the plans that
/// only large cases get on a real one. The devices are new, so a test may change their settings.
pub fn streams() -> Vec<(String, Stream)> {
    let best = Device::best().unwrap();
    let mut tables = vec![("the device's own".into(), best.tuning_table())];
    for family in FAMILIES {
        tables.push((family.into(), format!("family = {family}")));
        tables.push((format!("{family} with one unit"), format!("family = {family}\nunits = 1")));
    }
    tables.into_iter().map(|(name, table)| (name, open(best, &table))).collect()
}

fn open(best: Device, table: &str) -> Stream {
    /// A device is never closed, so LeakSanitizer would report one that nothing points to.
    static OPENED: Mutex<Vec<Device>> = Mutex::new(Vec::new());
    let device = best.with_tuning(table).unwrap();
    OPENED.lock().unwrap().push(device);
    device.stream().unwrap()
}
