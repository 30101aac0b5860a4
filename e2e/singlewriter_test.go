package e2e

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/trueup-dev/trueup/e2e/sandbox"
)

// NewDuplicateAgent returns a second process of w's agent that follows another repository.
func (w *testEnv) NewDuplicateAgent() *testEnv {
	w.t.Helper()
	other := w.NewReplica()
	var err error
	other.remote, err = sandbox.StartRemote(other.dir)
	require(w.t, err)
	w.t.Cleanup(other.remote.Close)
	other.PushOnly(numbered("app", "other", 1))
	return other
}

func TestOnlyOneOfTwoSimultaneousProcessesWrites(t *testing.T) {
	t.Parallel()
	for i := range 4 {
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			t.Parallel()
			first := newTestEnv(t, plain, oneSync)
			first.Push(numbered("app", "c", 1))
			second := first.NewDuplicateAgent()
			first.Launch()
			second.Launch()
			first.WaitUntil("one process to exit", func() bool { return first.agent.HasExited() || second.agent.HasExited() })
			winner, loser := first, second
			if first.agent.HasExited() {
				winner, loser = second, first
			}
			winner.WaitForSettled()
			if code := loser.agent.Stop(syscall.SIGKILL); code != 1 {
				t.Errorf("the second process exited with %d, expected 1", code)
			}
			if actual := writes(winner.filterObjectRequests(winner.ListRequests())); len(actual) != 1 {
				t.Errorf("the two processes wrote %q, expected one creation", actual)
			}
		})
	}
}

func TestSecondProcessOfANameWritesNothing(t *testing.T) {
	t.Parallel()
	w := newDeployedEnv(t, plain, oneSync, numbered("app", "c", 1))
	for name, args := range map[string][]string{
		"single run": {"--once"}, "daemon": nil, "other state namespace": {"--agent-namespace", "$NS-other"},
	} {
		second := w.NewDuplicateAgent()
		w.ExpectWrites(func() {
			out, code := second.RunTrueup(append(second.buildRunArgs(), append([]string{"--agent-namespace", "$NS"}, args...)...)...)
			if code != 1 || !strings.Contains(out, w.ns+".leader") {
				t.Errorf("%s exited with %d, expected 1 and the name of the Lease: %s", name, code, out)
			}
		}, map[bool][]string{true: {"create namespaces/" + w.ns + "-other"}}[len(args) == 2]...)
	}
	w.Push(numbered("app", "c", 2))
	w.ExpectObjects("configmap/c-1")
}

func TestKilledProcessIsSucceeded(t *testing.T) {
	t.Parallel()
	w := newDeployedEnv(t, plain, oneSync, web("1"))
	const waiting = "another process holds the Lease"
	w.agent.Stop(syscall.SIGKILL)
	w.Start()
	if strings.Contains(w.ReadLog(), waiting) {
		t.Error("a restart with the same cache waited for the Lease to expire")
	}

	// A process that is only frozen looks the same to the next one, and must not write when it resumes.
	w.agent.Signal(syscall.SIGSTOP)
	next := w.NewReplica()
	next.PushOnly(web("2"))
	next.Start()
	next.WaitForLog(waiting)
	next.ExpectWrites(func() {
		w.agent.Signal(syscall.SIGCONT)
		w.WaitForMetric(0, "trueup_leader")
	})
	next.ExpectField("deployment/web", image, "web:2")
}
