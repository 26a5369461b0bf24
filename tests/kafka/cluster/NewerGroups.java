import java.io.DataInputStream;
import java.io.DataOutputStream;
import java.net.Socket;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.stream.Collectors;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.GroupListing;
import org.apache.kafka.clients.consumer.KafkaShareConsumer;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.common.GroupType;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.message.StreamsGroupHeartbeatRequestData;
import org.apache.kafka.common.protocol.ApiKeys;
import org.apache.kafka.common.requests.AbstractResponse;
import org.apache.kafka.common.requests.RequestHeader;
import org.apache.kafka.common.requests.StreamsGroupHeartbeatRequest;
import org.apache.kafka.common.requests.StreamsGroupHeartbeatResponse;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.utils.Utils;

/** Leaves a share group and a Streams-protocol group on a topic. Arguments: BROKER TOPIC SHARE_GROUP STREAMS_GROUP. */
public class NewerGroups {
    public static void main(String[] args) throws Exception {
        String broker = args[0], topic = args[1], share = args[2], streams = args[3];
        Map<String, Object> settings = Map.of("bootstrap.servers", broker, "group.id", share);
        try (var admin = Admin.create(settings);
                var consumer = new KafkaShareConsumer<>(settings, new StringDeserializer(), new StringDeserializer())) {
            consumer.subscribe(List.of(topic));
            joinAndLeave(broker, streams, topic);
            admin.alterStreamsGroupOffsets(streams, Map.of(new TopicPartition(topic, 0), new OffsetAndMetadata(0)))
                    .all().get();
            var wanted = Map.of(share, Optional.of(GroupType.SHARE), streams, Optional.of(GroupType.STREAMS));
            for (int tries = 0; tries < 300; tries++) {
                consumer.poll(Duration.ofMillis(200));
                var found = admin.listGroups().all().get().stream()
                        .collect(Collectors.toMap(GroupListing::groupId, GroupListing::type));
                if (found.entrySet().containsAll(wanted.entrySet())) {
                    return;
                }
            }
            throw new IllegalStateException("the broker does not list " + wanted);
        }
    }

    /** Sends the heartbeats of a Streams application, which spares the tests that library and its RocksDB. */
    static void joinAndLeave(String broker, String group, String topic) throws Exception {
        var reads = new StreamsGroupHeartbeatRequestData.Subtopology().setSubtopologyId("0").setSourceTopics(List.of(topic));
        var member = new StreamsGroupHeartbeatRequestData().setGroupId(group).setMemberId("member");
        var join = member.duplicate().setProcessId("process").setRebalanceTimeoutMs(30_000)
                .setTopology(new StreamsGroupHeartbeatRequestData.Topology().setSubtopologies(List.of(reads)))
                .setActiveTasks(List.of()).setStandbyTasks(List.of()).setWarmupTasks(List.of());
        try (var socket = new Socket(Utils.getHost(broker), Utils.getPort(broker))) {
            for (var heartbeat : List.of(join, member.setMemberEpoch(-1))) {
                var header = new RequestHeader(ApiKeys.STREAMS_GROUP_HEARTBEAT, (short) 0, "rig", 1);
                byte[] request = Utils.toArray(new StreamsGroupHeartbeatRequest(heartbeat, (short) 0).serializeWithHeader(header));
                var out = new DataOutputStream(socket.getOutputStream());
                out.writeInt(request.length);
                out.write(request);
                var in = new DataInputStream(socket.getInputStream());
                var reply = AbstractResponse.parseResponse(ByteBuffer.wrap(in.readNBytes(in.readInt())), header);
                if (((StreamsGroupHeartbeatResponse) reply).data().errorCode() != 0) {
                    throw new IllegalStateException(reply.toString());
                }
            }
        }
    }
}
