//! An ordinary Spring Kafka service, which books a shipment for each Avro order and parks the orders that it fails on.
//!
//! A carrier's outage and two bugs are over. Now and then an order still loses a deadlock, and passes when replayed.
//! For a while a shop wrote its currency as `EURO`. Those orders fail every time, until they are edited.
//! Its three producers are moving to a new version of the orders' schema.

use rdkafka::Message;
use serde_json::json;

use super::avro::DemoAvro;
use super::broker::{Broker, DemoGroup, DemoRecord, header};
use super::clock::{MINUTE_MS, Tick};
use super::shipping_pods::ShippingPods;
use crate::runtime::prelude::*;

const ORDERS: &str = "orders";
const DEAD_LETTERS: &str = "orders-dlt";
const GROUP: &str = "shipping-service";
const PARTITIONS: i32 = 2;
const FIRST_ORDER: u64 = 480_000;
/// One every three seconds, over the last two hours.
const PAST_ORDERS: u64 = 2400;
const PAST_PAUSE_MS: i64 = 3000;
const DEADLOCK_EVERY: u64 = 97;
/// Who sends the orders, in turn, and the second of the demo from which each uses the new schema.
const CLIENTS: [(&str, u64); 5] =
    [("checkout-web", 0), ("checkout-app", 180), ("checkout-web", 0), ("partner-import", 300), ("checkout-web", 0)];

const CONTAINER: &str = "org.springframework.kafka.listener.KafkaMessageListenerContainer$ListenerConsumer";
const LISTENER_FAILED: &str = "org.springframework.kafka.listener.ListenerExecutionFailedException";
const LISTENER: &str = "Listener method 'public void com.acme.shipping.OrderListener.onOrder(com.acme.shipping.Order)' \
                        threw exception";

#[derive(Clone, Copy)]
enum ShippingFault {
    CarrierDown,
    NoPostcode,
    UnknownDelivery,
    UnknownCurrency,
    Deadlock,
}

impl ShippingFault {
    fn of_past_order(id: u64, ago_ms: i64) -> Option<Self> {
        match ago_ms / MINUTE_MS {
            _ if id.is_multiple_of(DEADLOCK_EVERY) => Some(Self::Deadlock),
            38..46 => Some(Self::CarrierDown),
            60.. if id.is_multiple_of(29) => Some(Self::NoPostcode),
            25..35 if id.is_multiple_of(17) => Some(Self::UnknownDelivery),
            10..20 if id.is_multiple_of(11) => Some(Self::UnknownCurrency),
            _ => None,
        }
    }

    /// The exception's class and message, and the frame that threw it.
    fn exception(self, id: u64) -> (&'static str, String, &'static str) {
        match self {
            Self::CarrierDown => (
                "org.springframework.web.client.HttpServerErrorException$ServiceUnavailable",
                format!("503 Service Unavailable on POST request for \"https://api.carrier.example/v2/labels/{id}\""),
                "com.acme.shipping.CarrierClient.createLabel(CarrierClient.java:88)",
            ),
            Self::NoPostcode => (
                "java.lang.NullPointerException",
                "Cannot invoke \"String.trim()\" because the return value of \"com.acme.shipping.Address.postcode()\" \
                 is null"
                    .into(),
                "com.acme.shipping.ZoneTable.zoneOf(ZoneTable.java:41)",
            ),
            Self::UnknownDelivery => (
                "java.lang.IllegalArgumentException",
                "No enum constant com.acme.shipping.Delivery.LOCKER".into(),
                "com.acme.shipping.Delivery.valueOf(Delivery.java:3)",
            ),
            Self::UnknownCurrency => (
                "javax.money.UnknownCurrencyException",
                "Unknown currency code: EURO".into(),
                "com.acme.shipping.CustomsForm.declaredValue(CustomsForm.java:33)",
            ),
            Self::Deadlock => (
                "org.springframework.dao.CannotAcquireLockException",
                format!(
                    "ERROR: deadlock detected\n  Detail: Process {} waits for ShareLock on transaction {}; blocked by \
                     process {}.",
                    fastrand::u32(2000..9000),
                    id * 19,
                    fastrand::u32(2000..9000),
                ),
                "com.acme.shipping.StockRepository.reserve(StockRepository.java:57)",
            ),
        }
    }

    /// Writes `order`, which was read at `offset`, as `DeadLetterPublishingRecoverer` does.
    fn park(self, broker: &Broker, id: u64, order: &DemoRecord, offset: i64) {
        let (class, message, frame) = self.exception(id);
        let stack = format!(
            "{LISTENER_FAILED}: {LISTENER}\n\
             \tat {CONTAINER}.decorateException(KafkaMessageListenerContainer.java:2994)\n\
             \tat {CONTAINER}.invokeOnMessage(KafkaMessageListenerContainer.java:2865)\n\
             \tat {CONTAINER}.pollAndInvoke(KafkaMessageListenerContainer.java:1506)\n\
             \tat java.base/java.lang.Thread.run(Thread.java:1583)\n\
             Caused by: {class}: {message}\n\
             \tat {frame}\n\
             \tat com.acme.shipping.ShipmentService.book(ShipmentService.java:64)\n\
             \tat com.acme.shipping.OrderListener.onOrder(OrderListener.java:27)\n\
             \t... 4 more\n"
        );
        let headers: [(_, Vec<u8>); _] = [
            ("kafka_dlt-exception-fqcn", LISTENER_FAILED.into()),
            ("kafka_dlt-exception-cause-fqcn", class.into()),
            ("kafka_dlt-exception-message", format!("{LISTENER}; {message}").into()),
            ("kafka_dlt-exception-stacktrace", stack.into()),
            ("kafka_dlt-original-topic", ORDERS.into()),
            ("kafka_dlt-original-partition", order.partition.to_be_bytes().into()),
            ("kafka_dlt-original-offset", offset.to_be_bytes().into()),
            ("kafka_dlt-original-timestamp", order.at_ms.to_be_bytes().into()),
            ("kafka_dlt-original-timestamp-type", "CreateTime".into()),
            ("kafka_dlt-original-consumer-group", GROUP.into()),
        ];
        broker.send_with(DEAD_LETTERS, order, &headers);
    }
}

/// It has no key. The mock cannot say that `orders` is not compacted, so a plan would hold back parks that had one.
fn order(avro: &DemoAvro, id: u64, at_ms: i64, fault: Option<ShippingFault>, version: usize) -> Result<DemoRecord> {
    let postcode = (!matches!(fault, Some(ShippingFault::NoPostcode))).then(|| (10_000 + id * 37 % 89_000).to_string());
    let value = json!({
        "orderId": id,
        "customerId": format!("c-{}", 1000 + id * 7 % 900),
        "placedAt": at_ms,
        "currency": if matches!(fault, Some(ShippingFault::UnknownCurrency)) { "EURO" } else { "EUR" },
        "delivery": if matches!(fault, Some(ShippingFault::UnknownDelivery)) { "LOCKER" } else { "STANDARD" },
        "address": {"country": if postcode.is_some() { "DE" } else { "IE" }, "postcode": postcode},
        "items": [{"sku": format!("SKU-{}", 100 + id % 40), "quantity": 1 + id % 3}],
    });
    Ok(DemoRecord {
        value: avro.encode(value, version)?,
        partition: id as i32 % PARTITIONS,
        at_ms,
        ..DemoRecord::default()
    })
}

pub struct DemoShipping {
    pub avro: DemoAvro,
    pub pods: ShippingPods,
    group: DemoGroup,
    next_order: u64,
    /// The new orders that will lose a deadlock on their first try.
    doomed: HashSet<u64>,
}

impl DemoShipping {
    pub fn create(broker: &Broker, now_ms: i64) -> Result<Self> {
        broker.create_topic(ORDERS, PARTITIONS)?;
        broker.create_topic(DEAD_LETTERS, PARTITIONS)?;
        let avro = DemoAvro::register(
            ORDERS,
            include_str!("order.avsc"),
            json!({"name": "giftNote", "type": ["null", "string"], "default": null}),
        )?;
        let (mut ends, next_order) = ([0; PARTITIONS as usize], FIRST_ORDER + PAST_ORDERS);
        for id in FIRST_ORDER..next_order {
            let ago_ms = (next_order - id) as i64 * PAST_PAUSE_MS;
            let fault = ShippingFault::of_past_order(id, ago_ms);
            let order = order(&avro, id, now_ms - ago_ms, fault, 0)?;
            let end = &mut ends[order.partition as usize];
            broker.send(ORDERS, &order);
            fault.into_iter().for_each(|fault| fault.park(broker, id, &order, *end));
            *end += 1;
        }
        let group = broker.group(GROUP, ORDERS, &ends)?;
        group.commit();
        Ok(Self { avro, pods: ShippingPods::create(now_ms)?, group, next_order, doomed: HashSet::new() })
    }

    pub fn tick(&mut self, broker: &Broker, tick: Tick) {
        let batch = self.group.take(500);
        for message in &batch {
            let value = message.payload().unwrap_or_default();
            let (order, version) = self.avro.decode(value).unwrap_or_default();
            let id = order["orderId"].as_u64().unwrap_or_default();
            self.pods.consume(id, version);
            let fault = match order["currency"].as_str() {
                Some("EURO") => ShippingFault::UnknownCurrency,
                _ if self.doomed.remove(&id) => ShippingFault::Deadlock,
                _ => continue,
            };
            // Spring keeps the headers that a record came with.
            let kept = |name| Some((name, header(message, name)?.to_owned()));
            let headers = ["parkwatch-run", "parkwatch-origin"].into_iter().filter_map(kept).collect();
            let (value, partition) = (value.to_vec(), message.partition());
            let order = DemoRecord { key: None, value, headers, partition, at_ms: tick.now_ms };
            fault.park(broker, id, &order, message.offset());
        }
        if !batch.is_empty() {
            broker.flush();
            self.group.commit();
        }
        let Some(second) = tick.new_second() else { return };
        self.pods.work_for_a_second();
        let (client, moves_at) = CLIENTS[self.next_order as usize % CLIENTS.len()];
        if let Ok(mut order) = order(&self.avro, self.next_order, tick.now_ms, None, usize::from(second >= moves_at)) {
            order.headers.push(("client", client.into()));
            broker.send(ORDERS, &order);
            self.doomed.extend(self.next_order.is_multiple_of(DEADLOCK_EVERY).then_some(self.next_order));
            self.next_order += 1;
        }
    }
}
