package cluster

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"github.com/trueup-dev/trueup/internal/redact"
)

const (
	// A standby waits leaseDuration after the last renewal that it saw. The
	// leader stops writing after renewDeadline, and so before that.
	leaseDuration = 15 * time.Second
	renewDeadline = 10 * time.Second
	retryPeriod   = 2 * time.Second
)

var errLeaseLost = errors.New("this process has lost the Lease, and so writes nothing")

// Lease elects the one process of an agent that may write.
type Lease struct {
	client *Client
	meta   metav1.ObjectMeta
	// Identity is this process's name in the Lease.
	Identity string
	// predecessor is the identity of a process that is known to have exited.
	predecessor string
}

// SetPredecessor lets this process take the Lease at once from the given one, which has exited.
func (l *Lease) SetPredecessor(identity string) {
	// A cache directory that was copied from another machine proves nothing.
	ownHost, _, _ := strings.CutLast(l.Identity, "_")
	if host, _, _ := strings.CutLast(identity, "_"); host == ownHost {
		l.predecessor = identity
	}
}

// NewLease returns the Lease that meta names. It sends nothing yet.
func NewLease(client *Client, meta metav1.ObjectMeta) *Lease {
	// The name is for people; the random part alone makes it unique.
	host, _ := os.Hostname()
	return &Lease{client: client, meta: meta, Identity: host + "_" + strings.ToLower(rand.Text()[:8])}
}

func (l *Lease) lock() resourcelock.Interface {
	return &resourcelock.LeaseLock{
		LeaseMeta: l.meta, Labels: l.meta.Labels, Client: l.client.leases, LockConfig: resourcelock.ResourceLockConfig{Identity: l.Identity},
	}
}

// GetHolder returns who holds the Lease and has renewed it lately, or "".
func (l *Lease) GetHolder(ctx context.Context) (string, error) {
	clock := &serverClock{next: l.client.transport, now: time.Now()}
	timed, err := l.client.withTransport(clock)
	if err != nil {
		return "", err
	}
	record, _, err := (&Lease{client: timed, meta: l.meta}).lock().Get(ctx)
	switch {
	case apierrors.IsNotFound(err):
		return "", nil
	case err != nil:
		return "", fmt.Errorf("get Lease %s/%s: %w", l.meta.Namespace, l.meta.Name, err)
	case clock.now.Sub(record.RenewTime.Time) > leaseDuration:
		return "", nil
	}
	return record.HolderIdentity, nil
}

// Exists reports whether any process has created the Lease.
func (l *Lease) Exists(ctx context.Context) (bool, error) {
	_, _, err := l.lock().Get(ctx)
	if err != nil && !apierrors.IsNotFound(err) {
		return false, fmt.Errorf("get Lease %s/%s: %w", l.meta.Namespace, l.meta.Name, err)
	}
	return err == nil, nil
}

// serverClock notes the server's time, as the user's own clock may be off.
type serverClock struct {
	next http.RoundTripper
	now  time.Time
}

func (c *serverClock) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := c.next.RoundTrip(request)
	if err == nil {
		if date, dateErr := http.ParseTime(response.Header.Get("Date")); dateErr == nil {
			c.now = date
		}
	}
	return response, err
}

// RunAsLeader waits for the Lease, runs work, and then releases the Lease. If it is
// lost, work's context ends and work's client refuses every write.
// Unless standsBy, it returns a *HeldError as soon as it sees another process renew the Lease.
func (l *Lease) RunAsLeader(ctx context.Context, log *slog.Logger, standsBy bool, work func(context.Context, *Client) error) error {
	held, cancel := context.WithCancelCause(ctx)
	lose := func() { cancel(nil) }
	defer lose()
	t := &fencingLock{Interface: l.lock(), next: l.client.transport, log: log, lose: lose, predecessor: l.predecessor}
	if !standsBy {
		t.abort = cancel
	}
	fenced, err := l.client.withTransport(t)
	if err != nil {
		return err
	}
	won := make(chan struct{})
	elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Lock: t, LeaseDuration: leaseDuration, RenewDeadline: renewDeadline, RetryPeriod: retryPeriod, ReleaseOnCancel: true,
		Callbacks: leaderelection.LeaderCallbacks{OnStartedLeading: func(context.Context) { close(won) }, OnStoppedLeading: lose},
	})
	if err != nil {
		return err
	}

	// The Lease is renewed until work has ended, also while the agent stops.
	campaign, resign := context.WithCancel(context.WithoutCancel(ctx))
	var running sync.WaitGroup
	running.Go(func() { elector.Run(campaign) })
	defer running.Wait()
	defer resign()
	select {
	case <-won:
		return work(held, fenced)
	case <-held.Done():
		if cause := context.Cause(held); ctx.Err() == nil && !errors.Is(cause, context.Canceled) {
			return cause
		}
		return nil
	}
}

// fencingLock sees each request of one campaign, and lets writes through while the
// Lease is certain to be this process's. The elector alone would notice too
// late that a process was frozen for a while.
type fencingLock struct {
	resourcelock.Interface
	next http.RoundTripper
	log  *slog.Logger
	lose func()
	// abort, if set, ends a campaign that cannot win.
	abort       func(cause error)
	predecessor string

	mu sync.Mutex
	// until is zero before the Lease is won. Once lost, it stays lost.
	until time.Time
	lost  bool
	// rivalSeen is when another process was last seen to hold the Lease.
	rivalSeen time.Time
	// rivalRecord is the Lease as it was then.
	rivalRecord string
	failure     string
}

// RoundTrip implements http.RoundTripper.
func (t *fencingLock) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Method != http.MethodGet && !t.isHeld() {
		return nil, errLeaseLost
	}
	return t.next.RoundTrip(request)
}

func (t *fencingLock) isHeld() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.until.IsZero() && time.Now().After(t.until) {
		t.lost = true
	}
	if t.lost {
		t.lose()
	}
	return !t.lost && !t.until.IsZero()
}

func (t *fencingLock) isLost() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.lost
}

func (t *fencingLock) Get(ctx context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	ctx, cancel := context.WithTimeout(ctx, renewDeadline)
	defer cancel()
	record, raw, err := t.Interface.Get(ctx)
	if err == nil && record.HolderIdentity == t.predecessor {
		record.HolderIdentity = ""
	}
	if err == nil && record.HolderIdentity != t.Identity() && record.HolderIdentity != "" {
		t.mu.Lock()
		switch {
		case t.abort == nil || !t.until.IsZero() || t.rivalRecord == string(raw):
		case t.rivalRecord == "":
			t.log.Info("another process holds the Lease; waiting to see whether it still runs", "holder", record.HolderIdentity, "timeout", leaseDuration)
		default:
			t.abort(&HeldError{Holder: record.HolderIdentity, Lease: t.Describe()})
		}
		t.rivalSeen, t.rivalRecord, t.lost = time.Now(), string(raw), !t.until.IsZero()
		t.mu.Unlock()
	}
	t.isHeld()
	return record, raw, t.logFailure(err)
}

func (t *fencingLock) Create(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	t.mu.Lock()
	seen := t.rivalSeen
	t.mu.Unlock()
	if time.Since(seen) < leaseDuration {
		return errors.New("the Lease was deleted, and its holder may not know yet")
	}
	return t.renew(ctx, record, t.Interface.Create)
}

func (t *fencingLock) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return t.renew(ctx, record, t.Interface.Update)
}

func (t *fencingLock) renew(ctx context.Context, record resourcelock.LeaderElectionRecord, write func(context.Context, resourcelock.LeaderElectionRecord) error) error {
	if t.isHeld(); t.isLost() {
		// The elector would release the Lease even if it is another's by now.
		return errLeaseLost
	}
	sent := time.Now()
	ctx, cancel := context.WithTimeout(ctx, renewDeadline/2)
	defer cancel()
	err := write(ctx, record)
	// Look before extending: someone else may have led during a gap.
	t.isHeld()
	if err == nil {
		t.mu.Lock()
		t.until, t.failure = sent.Add(renewDeadline), ""
		t.mu.Unlock()
	}
	return t.logFailure(err)
}

// logFailure logs each new sort of failure, as the elector only tries again.
func (t *fencingLock) logFailure(err error) error {
	if err == nil || apierrors.IsNotFound(err) || IsConflict(err) || errors.Is(err, context.Canceled) {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.abort != nil && t.until.IsZero() && !IsTransient(err) {
		t.abort(err)
	} else if failure := ExplainError(err, new(redact.Secrets)); failure != t.failure {
		t.failure = failure
		t.log.Warn("cannot use the Lease; trying again", "lease", t.Describe(), "error", failure)
	}
	return err
}
