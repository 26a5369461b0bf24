import static java.nio.charset.StandardCharsets.UTF_8;

import java.net.URI;
import java.net.URLDecoder;
import java.security.GeneralSecurityException;
import java.security.MessageDigest;
import java.time.ZonedDateTime;
import java.time.format.DateTimeFormatter;
import java.util.Base64;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import java.util.stream.Collectors;
import javax.crypto.Mac;
import javax.crypto.spec.SecretKeySpec;
import javax.security.auth.callback.Callback;
import javax.security.auth.login.AppConfigurationEntry;
import org.apache.kafka.common.security.auth.AuthenticateCallbackHandler;
import org.apache.kafka.common.security.oauthbearer.OAuthBearerToken;
import org.apache.kafka.common.security.oauthbearer.OAuthBearerValidatorCallback;

/**
 * Stands in for MSK in eu-west-1: it checks a token's SigV4 signature and its age, and prints each that it accepts.
 * The secret of a key is "secret-of-" and its id. A refusal quotes the token, as a careless server might.
 */
public class MskValidator implements AuthenticateCallbackHandler {
    private static final String REGION = "eu-west-1";

    private record Accepted(String value, Set<String> scope, long lifetimeMs, String principalName, Long startTimeMs)
            implements OAuthBearerToken {}

    @Override
    public void configure(Map<String, ?> configs, String mechanism, List<AppConfigurationEntry> entries) {}

    @Override
    public void close() {}

    @Override
    public void handle(Callback[] callbacks) {
        for (Callback callback : callbacks) {
            if (callback instanceof OAuthBearerValidatorCallback login) {
                try {
                    login.token(check(login.tokenValue()));
                } catch (GeneralSecurityException | RuntimeException refusal) {
                    login.error("Access denied for " + login.tokenValue(), null, null);
                }
            }
        }
    }

    private static Accepted check(String token) throws GeneralSecurityException {
        URI url = URI.create(new String(Base64.getUrlDecoder().decode(token), UTF_8));
        Map<String, String> query = new TreeMap<>();
        for (String pair : url.getRawQuery().split("&")) {
            query.put(pair.split("=")[0], pair.split("=")[1]);
        }
        String signature = query.remove("X-Amz-Signature");
        String agent = query.remove("User-Agent");
        String date = query.get("X-Amz-Date");
        String keyId = URLDecoder.decode(query.get("X-Amz-Credential"), UTF_8).split("/")[0];
        String scope = date.substring(0, 8) + "/" + REGION + "/kafka-cluster/aws4_request";

        String sorted = query.entrySet().stream().map(Object::toString).collect(Collectors.joining("&"));
        String request = "GET\n/\n" + sorted + "\nhost:kafka." + REGION + ".amazonaws.com\n\nhost\n" + sha256("");
        byte[] key = ("AWS4secret-of-" + keyId).getBytes(UTF_8);
        for (String part : scope.split("/")) {
            key = hmac(key, part);
        }
        byte[] expected = hmac(key, "AWS4-HMAC-SHA256\n" + date + "\n" + scope + "\n" + sha256(request));

        long start = ZonedDateTime.parse(date, DateTimeFormatter.ofPattern("yyyyMMdd'T'HHmmssX")).toEpochSecond() * 1000;
        long end = start + Long.parseLong(query.get("X-Amz-Expires")) * 1000;
        boolean isToConnect = "kafka-cluster%3AConnect".equals(query.get("Action")) && agent != null;
        if (!HexFormat.of().formatHex(expected).equals(signature) || !isToConnect || end < System.currentTimeMillis()) {
            throw new GeneralSecurityException("refused");
        }
        System.out.println("msk " + keyId + " " + url);
        return new Accepted(token, Set.of(), end, "token-holder", start);
    }

    private static String sha256(String text) throws GeneralSecurityException {
        return HexFormat.of().formatHex(MessageDigest.getInstance("SHA-256").digest(text.getBytes(UTF_8)));
    }

    private static byte[] hmac(byte[] key, String text) throws GeneralSecurityException {
        Mac mac = Mac.getInstance("HmacSHA256");
        mac.init(new SecretKeySpec(key, "HmacSHA256"));
        return mac.doFinal(text.getBytes(UTF_8));
    }
}
