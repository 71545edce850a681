import java.io.ByteArrayInputStream;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpRequest.BodyPublishers;
import java.net.http.HttpResponse.BodyHandlers;
import java.util.List;

/** Posts to a URL with the default client: one body of known length, and then one in chunks. */
class Post {
    public static void main(String[] args) throws Exception {
        var client = HttpClient.newHttpClient();
        var chunks = BodyPublishers.ofInputStream(() -> new ByteArrayInputStream(args[2].getBytes()));
        for (var body : List.of(BodyPublishers.ofString(args[1]), chunks)) {
            var request = HttpRequest.newBuilder(URI.create(args[0])).POST(body).build();
            System.out.println(client.send(request, BodyHandlers.ofString()).body());
        }
    }
}
