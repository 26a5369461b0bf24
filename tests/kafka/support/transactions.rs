//! Writes to one partition in transactions, each of which leaves a marker.

use rdkafka::producer::{BaseProducer, BaseRecord, Producer};

use super::{Kafka, PATIENCE, unique, wait_until};

pub struct Transactions {
    kafka: Kafka,
    producer: BaseProducer,
    topic: String,
    partition: i32,
}

impl Transactions {
    pub fn on(kafka: &Kafka, topic: &str, partition: i32) -> Self {
        let producer: BaseProducer = kafka.config().set("transactional.id", unique("tx")).create().unwrap();
        producer.init_transactions(PATIENCE).unwrap();
        Self { kafka: kafka.clone(), producer, topic: topic.into(), partition }
    }

    pub fn leave_open(&self, values: &[&str]) {
        self.producer.begin_transaction().unwrap();
        for value in values {
            self.producer.send(BaseRecord::<(), _>::to(&self.topic).partition(self.partition).payload(*value)).unwrap();
        }
        self.producer.flush(PATIENCE).unwrap();
    }

    pub fn commit(&self, values: &[&str]) -> &Self {
        self.write(values, |producer| producer.commit_transaction(PATIENCE).unwrap())
    }

    pub fn abort(&self, values: &[&str]) -> &Self {
        self.write(values, |producer| producer.abort_transaction(PATIENCE).unwrap())
    }

    fn write(&self, values: &[&str], finish: fn(&BaseProducer)) -> &Self {
        let end = || self.kafka.ends(&self.topic)[self.partition as usize];
        let marker = end() + values.len() as i64;
        self.leave_open(values);
        finish(&self.producer);
        wait_until("the marker", || end() > marker);
        self
    }
}
