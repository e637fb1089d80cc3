CREATE TABLE system.local (
    key text PRIMARY KEY,
    bootstrapped text, cluster_name text, cql_version text, data_center text, rack text,
    partitioner text, release_version text, native_protocol_version text,
    broadcast_address inet, listen_address inet, rpc_address inet,
    broadcast_port int, listen_port int, rpc_port int,
    host_id uuid, schema_version uuid, tokens frozen<set<text>>
);

CREATE TABLE system.peers (
    peer inet PRIMARY KEY,
    data_center text, rack text, release_version text, preferred_ip inet, rpc_address inet,
    host_id uuid, schema_version uuid, tokens frozen<set<text>>
);

CREATE TABLE system.peers_v2 (
    peer inet, peer_port int,
    data_center text, rack text, release_version text, preferred_ip inet, preferred_port int,
    native_address inet, native_port int,
    host_id uuid, schema_version uuid, tokens frozen<set<text>>,
    PRIMARY KEY (peer, peer_port)
);

CREATE TABLE system.size_estimates (
    keyspace_name text, table_name text, range_start text, range_end text,
    mean_partition_size bigint, partitions_count bigint,
    PRIMARY KEY (keyspace_name, table_name, range_start, range_end)
);

CREATE TABLE system.hot_partitions (
    keyspace_name text, table_name text, partition_token bigint, partition_key text, shard text, remedy text,
    reads_per_second double, writes_per_second double, bytes_per_second double, share double, size bigint,
    PRIMARY KEY (keyspace_name, table_name, partition_token)
);

CREATE TABLE system.prepared_statements (prepared_id blob PRIMARY KEY, logged_keyspace text, query_string text);

CREATE TABLE system."IndexInfo" (table_name text, index_name text, value blob, PRIMARY KEY (table_name, index_name));

CREATE TABLE system_schema.keyspaces (
    keyspace_name text PRIMARY KEY, durable_writes boolean, replication frozen<map<text, text>>
);

-- This and `views`, the tables with `extensions`, also get a column for each table option.
CREATE TABLE system_schema.tables (
    keyspace_name text, table_name text,
    id uuid, flags frozen<set<text>>, extensions frozen<map<text, blob>>,
    PRIMARY KEY (keyspace_name, table_name)
);

CREATE TABLE system_schema.views (
    keyspace_name text, view_name text,
    id uuid, base_table_id uuid, base_table_name text, include_all_columns boolean, where_clause text,
    extensions frozen<map<text, blob>>,
    PRIMARY KEY (keyspace_name, view_name)
);

CREATE TABLE system_schema.columns (
    keyspace_name text, table_name text, column_name text,
    clustering_order text, column_name_bytes blob, kind text, position int, type text,
    PRIMARY KEY (keyspace_name, table_name, column_name)
);

CREATE TABLE system_schema.dropped_columns (
    keyspace_name text, table_name text, column_name text, dropped_time timestamp, kind text, type text,
    PRIMARY KEY (keyspace_name, table_name, column_name)
);

CREATE TABLE system_schema.indexes (
    keyspace_name text, table_name text, index_name text, kind text, options frozen<map<text, text>>,
    PRIMARY KEY (keyspace_name, table_name, index_name)
);

CREATE TABLE system_schema.triggers (
    keyspace_name text, table_name text, trigger_name text, options frozen<map<text, text>>,
    PRIMARY KEY (keyspace_name, table_name, trigger_name)
);

CREATE TABLE system_schema.types (
    keyspace_name text, type_name text, field_names frozen<list<text>>, field_types frozen<list<text>>,
    PRIMARY KEY (keyspace_name, type_name)
);

CREATE TABLE system_schema.functions (
    keyspace_name text, function_name text, argument_types frozen<list<text>>,
    argument_names frozen<list<text>>, body text, called_on_null_input boolean, language text, return_type text,
    PRIMARY KEY (keyspace_name, function_name, argument_types)
);

CREATE TABLE system_schema.aggregates (
    keyspace_name text, aggregate_name text, argument_types frozen<list<text>>,
    final_func text, initcond text, return_type text, state_func text, state_type text,
    PRIMARY KEY (keyspace_name, aggregate_name, argument_types)
);

CREATE TABLE system_virtual_schema.keyspaces (keyspace_name text PRIMARY KEY);

CREATE TABLE system_virtual_schema.tables (
    keyspace_name text, table_name text, comment text, PRIMARY KEY (keyspace_name, table_name)
);

CREATE TABLE system_virtual_schema.columns (
    keyspace_name text, table_name text, column_name text,
    clustering_order text, column_name_bytes blob, kind text, position int, type text,
    PRIMARY KEY (keyspace_name, table_name, column_name)
);

CREATE TABLE system_traces.sessions (
    session_id uuid PRIMARY KEY,
    client inet, command text, coordinator inet, coordinator_port int, duration int,
    parameters frozen<map<text, text>>, request text, started_at timestamp
);

CREATE TABLE system_traces.events (
    session_id uuid, event_id timeuuid,
    activity text, source inet, source_elapsed int, source_port int, thread text,
    PRIMARY KEY (session_id, event_id)
);
