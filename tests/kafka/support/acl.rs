//! Grants ACLs, for which rdkafka has no safe call.

use std::ffi::CString;
use std::ptr::{null, null_mut};

use rdkafka::bindings::{self as rd, rd_kafka_AclOperation_t as Operation, rd_kafka_ResourceType_t as Resource};

use super::{Kafka, PATIENCE};

impl Kafka {
    /// Allows `user` an operation, such as `Read`, on the `topic` or `group` of that name.
    pub fn allow(&self, user: &str, operation: &str, resource: &str, name: &str) {
        let operation = match operation {
            "Read" => Operation::RD_KAFKA_ACL_OPERATION_READ,
            "Write" => Operation::RD_KAFKA_ACL_OPERATION_WRITE,
            "Create" => Operation::RD_KAFKA_ACL_OPERATION_CREATE,
            "Describe" => Operation::RD_KAFKA_ACL_OPERATION_DESCRIBE,
            "DescribeConfigs" => Operation::RD_KAFKA_ACL_OPERATION_DESCRIBE_CONFIGS,
            other => panic!("no operation {other}"),
        };
        let resource = match resource {
            "topic" => Resource::RD_KAFKA_RESOURCE_TOPIC,
            "group" => Resource::RD_KAFKA_RESOURCE_GROUP,
            other => panic!("no resource {other}"),
        };
        let [name, user] = [name.to_owned(), format!("User:{user}")].map(|text| CString::new(text).unwrap());
        let literal = rd::rd_kafka_ResourcePatternType_t::RD_KAFKA_RESOURCE_PATTERN_LITERAL;
        let allow = rd::rd_kafka_AclPermissionType_t::RD_KAFKA_ACL_PERMISSION_TYPE_ALLOW;
        let client = self.admin.inner().native_ptr();
        // SAFETY: each pointer is used between its making and its destruction.
        unsafe {
            let (name, user, host) = (name.as_ptr(), user.as_ptr(), c"*".as_ptr());
            let mut acl =
                rd::rd_kafka_AclBinding_new(resource, name, literal, user, host, operation, allow, null_mut(), 0);
            let queue = rd::rd_kafka_queue_new(client);
            rd::rd_kafka_CreateAcls(client, &mut acl, 1, null(), queue);
            let event = rd::rd_kafka_queue_poll(queue, PATIENCE.as_millis() as i32);
            assert!(!event.is_null() && rd::rd_kafka_event_error(event) as i32 == 0, "the ACL was not made");
            assert!(rd::rd_kafka_acl_result_error(*rd::rd_kafka_CreateAcls_result_acls(event, &mut 0)).is_null());
            rd::rd_kafka_event_destroy(event);
            rd::rd_kafka_queue_destroy(queue);
            rd::rd_kafka_AclBinding_destroy(acl);
        }
    }
}
