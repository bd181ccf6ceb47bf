#include "ferry/server.h"

#include <algorithm>
#include <list>

#include "os/descriptor.h"
#include "rpc/handshake.h"
#include "rpc/server_session.h"

namespace ferry {
namespace {

constexpr Duration kHandshakeTime = std::chrono::seconds(10);
constexpr Duration kStopTime = std::chrono::seconds(3);
// Beyond this many, the one that has waited longest is dropped, so silence cannot keep others out.
constexpr size_t kUnadmittedMax = 512;

}  // namespace

// Connection threads are detached and hold a reference, so that one which is stuck in a function
// cannot hold up the server's destructor.
class Server::Impl : public std::enable_shared_from_this<Impl> {
 public:
  Impl(const Os& os, std::unique_ptr<Listener> listener, Service service, ServerOptions options)
      : os_(os),
        endpoint_(listener->endpoint()),
        service_(std::move(service)),
        options_(std::move(options)),
        listener_(std::move(listener)) {}

  const Endpoint& endpoint() const { return endpoint_; }

  Status Start() {
    acceptor_ = FERRY_TRY(While("starting a thread", os_.threads->Start([this] { AcceptAll(); })));
    return {};
  }

  void Stop() {
    listener_->Close();
    acceptor_.reset();
    listener_.reset();
    {
      const Lock lock(mutex_);
      for (Connection& connection : connections_) {
        if (connection.channel) connection.channel->Close();
        if (connection.session != nullptr) connection.session->Interrupt();
      }
    }
    AwaitConnections(0, kStopTime);
    const Lock lock(report_mutex_);
    options_.on_connection_end = nullptr;
  }

  bool AwaitConnections(size_t count, Duration timeout) {
    const Deadline deadline = os_.clock->After(timeout);
    const Lock lock(mutex_);
    while (connections_.size() > count && changed_.Wait(deadline)) {
    }
    return connections_.size() <= count;
  }

 private:
  // Its thread changes these under the mutex, and others read them under it.
  struct Connection {
    ChannelPtr channel;
    ServerSession* session = nullptr;
    bool awaiting_admission = true;
  };
  using Connections = std::list<Connection>;

  void AcceptAll() {
    while (true) {
      Result<ChannelPtr> channel = listener_->Accept(kNever);
      if (!channel && channel.error().code == Code::kCancelled) return;
      const Status started =
          channel ? StartConnection(std::move(*channel)) : Failure(channel.error());
      if (started) continue;
      Report(endpoint_.ToString(), started);
      if (started.error().code != Code::kResourceExhausted) continue;
      // Out of descriptors, threads or memory: only a connection's end can help.
      const Lock lock(mutex_);
      DropLongestWaiting();
      changed_.Wait(os_.clock->After(std::chrono::milliseconds(100)));
    }
  }

  Status StartConnection(ChannelPtr channel) {
    const Lock lock(mutex_);
    if (connections_.size() - session_count_ >= kUnadmittedMax) DropLongestWaiting();
    const auto connection = connections_.insert(connections_.end(), {std::move(channel)});
    auto thread =
        os_.threads->Start([self = shared_from_this(), connection] { self->Attend(connection); });
    if (!thread) connections_.erase(connection);
    FERRY_TRY(While("starting a thread", std::move(thread)))->Detach();
    return {};
  }

  void DropLongestWaiting() {
    const auto oldest = std::ranges::find(connections_, true, &Connection::awaiting_admission);
    if (oldest == connections_.end()) return;
    oldest->awaiting_admission = false;
    if (oldest->channel) oldest->channel->Close();
  }

  void Attend(Connections::iterator connection) {
    const std::string peer = connection->channel->peer();
    Status outcome;
    try {
      outcome = Serve(*connection);
    } catch (const std::bad_alloc&) {
      outcome = Fail(Code::kResourceExhausted, "out of memory");
    }
    {
      const Lock lock(mutex_);
      connection->channel.reset();
    }
    Report(peer, outcome);
    const Lock lock(mutex_);
    connections_.erase(connection);
    changed_.NotifyAll();
  }

  Status Serve(Connection& connection) {
    const auto request = AdmitClient(*connection.channel, endpoint_.key, service_.limits,
                                     os_.clock->After(kHandshakeTime));
    if (!request) return Explain(request.error(), "handshake");
    Seat seat(*this, connection);
    if (!options_.trace_directory.empty()) {
      const std::string path =
          fmt::format("{}/session-{}.trace", options_.trace_directory, RandomHex(os_, 6));
      const Lock lock(mutex_);
      connection.channel =
          FERRY_TRY(TracingChannel(os_, std::move(connection.channel), Role::kServer, path));
    }
    if (seat.granted()) return seat.Run(request->timeout.value_or(kForever), {});
    // The handshake has no way to say why, so the client is told when it asks for something.
    return seat.Run(kHandshakeTime,
                    Fail(Code::kResourceExhausted, "the server is at its limit of {} sessions",
                         service_.limits.sessions_max));
  }

  // A place among the sessions, if there is one, and the session that fills it.
  class Seat {
   public:
    Seat(Impl& server, Connection& connection) : server_(server), connection_(connection) {
      const Lock lock(server_.mutex_);
      granted_ = server_.session_count_ < server_.service_.limits.sessions_max;
      if (!granted_) return;
      ++server_.session_count_;
      connection_.awaiting_admission = false;
    }
    Seat(const Seat&) = delete;
    ~Seat() {
      const Lock lock(server_.mutex_);
      connection_.session = nullptr;
      if (granted_) --server_.session_count_;
    }

    bool granted() const { return granted_; }

    Status Run(Duration timeout, const Status& refusal) {
      ServerSession& session =
          session_.emplace(server_.os_, server_.service_, *connection_.channel, timeout);
      {
        const Lock lock(server_.mutex_);
        connection_.session = &session;
      }
      return session.Run(refusal);
    }

   private:
    Impl& server_;
    Connection& connection_;
    bool granted_ = false;
    std::optional<ServerSession> session_;
  };

  void Report(const std::string& peer, const Status& outcome) {
    const Lock lock(report_mutex_);
    if (options_.on_connection_end) options_.on_connection_end(peer, outcome);
  }

  const Os& os_;
  const Endpoint endpoint_;
  const Service service_;
  ServerOptions options_;
  Mutex report_mutex_{os_};
  std::unique_ptr<Listener> listener_;
  std::unique_ptr<os::Thread> acceptor_;
  Mutex mutex_{os_};
  Condition changed_{os_, mutex_};
  Connections connections_;
  size_t session_count_ = 0;
};

Result<Server> Server::Start(const Os& os, const Endpoint& endpoint, Service service,
                             ServerOptions options) {
  FERRY_TRY(CheckKey(endpoint.key));
  if (wire::FormatClientRequest({endpoint.key, std::nullopt}).size() >
      service.limits.key_bytes_max) {
    return Fail(Code::kInvalidArgument, "the key is too long; key text has at most {} bytes",
                service.limits.key_bytes_max);
  }
  auto listener = FERRY_TRY(Listen(os, endpoint));
  auto impl =
      std::make_shared<Impl>(os, std::move(listener), std::move(service), std::move(options));
  FERRY_TRY(impl->Start());
  return Server(std::move(impl));
}

Server::Server(std::shared_ptr<Impl> impl) : impl_(std::move(impl)) {}
Server::Server(Server&&) noexcept = default;

Server::~Server() {
  if (impl_) impl_->Stop();
}

const Endpoint& Server::endpoint() const { return impl_->endpoint(); }

bool Server::AwaitConnections(size_t count, Duration timeout) const {
  return impl_->AwaitConnections(count, timeout);
}

}  // namespace ferry
