import io.aeron.ExclusivePublication;
import io.aeron.Image;
import io.aeron.Publication;
import io.aeron.archive.Archive;
import io.aeron.cluster.ConsensusModule;
import io.aeron.cluster.codecs.CloseReason;
import io.aeron.cluster.service.ClientSession;
import io.aeron.cluster.service.Cluster;
import io.aeron.cluster.service.ClusteredService;
import io.aeron.cluster.service.ClusteredServiceContainer;
import io.aeron.driver.MediaDriver;
import java.util.ArrayList;
import java.util.List;
import java.util.function.Supplier;
import org.agrona.concurrent.AgentInvoker;
import org.agrona.concurrent.IdleStrategy;

/**
 * A node of Aeron Cluster: a media driver, an archive, a consensus module, and the service that extends this class.
 *
 * <p>Where cores are few, a thread for each is slow. They need their threads to start, because they wait for each
 * other. Once every session is open, the service's thread takes over the others' work, until as many threads are left
 * as the property `threads` says. The archive keeps its thread longest, since it may wait for the disk.
 */
abstract class AeronNode implements ClusteredService {
  volatile boolean leads;
  Cluster cluster;
  private final int sessions;
  /** In the order in which they give up their threads. */
  private final List<Agent> agents = new ArrayList<>();
  private SharingIdleStrategy idleStrategy;

  AeronNode(int sessions) {
    this.sessions = sessions;
  }

  /** Whether an offer or a claim succeeded. Fails unless it can be tried again. */
  static boolean accepted(long result) {
    if (result < 0 && result != Publication.BACK_PRESSURED && result != Publication.ADMIN_ACTION) {
      throw new IllegalStateException(Publication.errorString(result));
    }
    return result >= 0;
  }

  final void launch() {
    idleStrategy = new SharingIdleStrategy();
    MediaDriver mediaDriver = MediaDriver.launch();
    Agent driver = new Agent(mediaDriver::sharedAgentInvoker);
    Archive launchedArchive = Archive.launch();
    Agent archive = new Agent(launchedArchive::invoker);
    ConsensusModule.Context context = new ConsensusModule.Context().useAgentInvoker(true)
        .idleStrategySupplier(AeronSettings::idleStrategy).errorHandler(Throwable::printStackTrace);
    Agent consensus = new Agent(() -> ConsensusModule.launch(context).conductorAgentInvoker());
    agents.addAll(List.of(consensus, driver, archive));
    ClusteredServiceContainer.launch(new ClusteredServiceContainer.Context().clusteredService(this)
        .idleStrategySupplier(() -> idleStrategy).errorHandler(Member::fail));
  }

  @Override
  public void onSessionOpen(ClientSession session, long time) {
    if (cluster.clientSessions().size() == sessions) {
      List<Agent> moving = agents.subList(0, agents.size() + 1 - Integer.getInteger("threads"));
      idleStrategy.invokers = moving.stream().map(Agent::giveUp).toArray(AgentInvoker[]::new);
    }
  }

  @Override
  public void onRoleChange(Cluster.Role role) {
    leads = role == Cluster.Role.LEADER;
  }

  @Override
  public void onStart(Cluster started, Image snapshot) {
    cluster = started;
  }

  @Override
  public void onSessionClose(ClientSession session, long time, CloseReason reason) { }

  @Override
  public void onTimerEvent(long id, long time) { }

  @Override
  public void onTakeSnapshot(ExclusivePublication publication) { }

  @Override
  public void onTerminate(Cluster terminated) { }

  /** An agent on a thread of its own. */
  private static final class Agent {
    private final Thread thread;
    private volatile boolean stops;
    private AgentInvoker invoker;

    Agent(Supplier<AgentInvoker> start) {
      thread = new Thread(() -> {
        invoker = start.get();
        IdleStrategy idler = AeronSettings.idleStrategy();
        while (!stops) {
          idler.idle(invoker.invoke());
        }
      });
      thread.start();
    }

    AgentInvoker giveUp() {
      stops = true;
      while (thread.isAlive()) {
        Thread.yield();
      }
      return invoker;
    }
  }

  /** The service calls this after each of its duty cycles, and while it waits. */
  private static final class SharingIdleStrategy implements IdleStrategy {
    private final IdleStrategy idler = AeronSettings.idleStrategy();
    private AgentInvoker[] invokers = {};

    @Override
    public void idle(int serviceWork) {
      int work = serviceWork;
      for (AgentInvoker invoker : invokers) {
        work += invoker.invoke();
      }
      idler.idle(work);
    }

    @Override
    public void idle() {
      idle(0);
    }

    @Override
    public void reset() {
      idler.reset();
    }
  }
}
