CREATE TABLE events_raw (
    organization_id String, external_customer_id String, external_subscription_id String, transaction_id String,
    timestamp DateTime64(3), code String, properties Map(String, String),
    precise_total_amount_cents Nullable(Decimal(40, 15)), ingested_at DateTime64(3)
) ENGINE = MergeTree ORDER BY (organization_id, external_subscription_id, code, transaction_id, timestamp);

CREATE TABLE events_enriched (
    organization_id String, external_subscription_id String, code String, timestamp DateTime64(3),
    transaction_id String, enriched_at DateTime64(3) DEFAULT now(), properties Map(String, String)
) ENGINE = ReplacingMergeTree ORDER BY (organization_id, code, external_subscription_id, timestamp, transaction_id);

-- A plain MergeTree, as in Lago's cloud schema, so that a backfill's duplicates stay to be counted.
CREATE TABLE events_enriched_expanded (
    organization_id String, subscription_id String, external_subscription_id String, code String,
    transaction_id String, timestamp DateTime64(3), charge_id String, charge_filter_id String,
    grouped_by Map(String, String), enriched_at DateTime64(3) DEFAULT now()
) ENGINE = MergeTree ORDER BY (organization_id, code, external_subscription_id, timestamp, transaction_id);
