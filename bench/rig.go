package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/trueup-dev/trueup/e2e/sandbox"
)

type files = sandbox.Files

const namespace = "bench"

var ctx = context.Background()

// rig is a fresh control plane and Git remote, and an agent with default settings that only a webhook makes poll.
type rig struct {
	dir, config     string
	listen, webhook string
	cluster         *sandbox.Cluster
	client          *kubernetes.Clientset
	remote          *sandbox.Remote
	agent           *sandbox.Process
	revision        string
	peak            peak
}

// newRig takes the configuration less its source. close must be called after.
func newRig(config string, tree files) *rig {
	r := &rig{dir: must(os.MkdirTemp("", "trueup-bench-")), listen: must(sandbox.FindFreeAddress()), webhook: must(sandbox.FindFreeAddress())}
	r.remote = must(sandbox.StartRemote(r.dir))
	r.push(tree)
	r.cluster = must(sandbox.StartCluster(r.dir))
	r.client = must(kubernetes.NewForConfig(r.cluster.Config))
	for _, name := range []string{namespace, "trueup-system"} {
		must(r.client.CoreV1().Namespaces().Create(ctx, &corev1.Namespace{Name: name}, metav1.CreateOptions{}))
	}
	r.config = r.write("trueup.yaml", fmt.Sprintf("listen: %s\ncacheDir: %s/cache\nwebhook: {listen: %s, secretFile: %s}\nsources: [{url: %q, interval: 24h}]\n%s",
		r.listen, r.dir, r.webhook, r.write("token", "bench"), r.remote.URL, config))
	// A server that has just started is still busy with itself.
	time.Sleep(2 * time.Second)
	return r
}

func (r *rig) write(name, content string) string {
	file := filepath.Join(r.dir, name)
	check(errors.Join(os.MkdirAll(filepath.Dir(file), 0o700), os.WriteFile(file, []byte(content), 0o600)))
	return file
}

func (r *rig) close() {
	r.agent.Stop(syscall.SIGTERM)
	r.cluster.Stop()
	r.remote.Close()
	check(os.RemoveAll(r.dir))
}

func (r *rig) push(changes files) { r.revision = must(r.remote.Push("Change", changes)) }

func (r *rig) launch() {
	r.agent = must(sandbox.Start(filepath.Join(r.dir, "log"), nil, *binary, "run", "--config", r.config, "--kubeconfig", r.cluster.Kubeconfig))
}

func (r *rig) call(method, url string) (string, error) {
	request := must(http.NewRequestWithContext(ctx, method, url, nil))
	request.Header.Set("Authorization", "Bearer bench")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return string(body), err
}

func (r *rig) poke() { must(r.call(http.MethodPost, "http://"+r.webhook+"/webhook")) }

// await polls a condition, and meanwhile samples the agent's memory.
func (r *rig) await(what string, step time.Duration, holds func() bool) {
	for began := time.Now(); !holds(); time.Sleep(step) {
		if r.agent.HasExited() || time.Since(began) > 20*time.Minute {
			log := must(os.ReadFile(r.agent.Log))
			check(fmt.Errorf("waited in vain for %s:\n%s", what, log[max(len(log)-3000, 0):]))
		}
		r.peak.sample(r.agent.PID())
	}
}

func (r *rig) awaitRevision(step time.Duration) {
	r.await("the revision", step, func() bool {
		record, err := r.client.CoreV1().ConfigMaps("trueup-system").Get(ctx, "trueup.source.main", metav1.GetOptions{})
		return err == nil && record.Data["revision"] == r.revision
	})
}

func (r *rig) requests(client string) []sandbox.Request {
	return slices.DeleteFunc(must(r.cluster.Audit.ListRequests(client)), func(q sandbox.Request) bool { return q.Verb == "watch" || q.ObjectRef.Resource == "leases" })
}

// cost is the time to the last write of an object, and all requests until the client is quiet.
type cost struct {
	took             time.Duration
	requests, writes int
	// objects counts the writes that are not of events or of the agent's own state.
	objects int
}

func (c cost) String() string { return fmt.Sprintf("%s, %d requests", seconds(c.took), c.requests) }

func (r *rig) measure(client string, action func()) (c cost) {
	before, began := len(r.requests(client)), time.Now()
	action()
	var made []sandbox.Request
	for count := -1; count != len(made); made = r.requests(client)[before:] {
		count = len(made)
		time.Sleep(500 * time.Millisecond)
	}
	for _, q := range made {
		if c.requests++; !q.IsWrite() {
			continue
		}
		if c.writes++; q.ObjectRef.Resource != "events" && q.ObjectRef.Namespace != "trueup-system" && q.ResponseStatus.Code < 300 {
			c.took, c.objects = max(c.took, q.StageTimestamp.Sub(began)), c.objects+1
		}
	}
	return c
}

// settle is for a change that must write something.
func (r *rig) settle(trigger func()) cost {
	c := r.measure("trueup", func() {
		trigger()
		r.awaitRevision(100 * time.Millisecond)
	})
	if log := string(must(os.ReadFile(r.agent.Log))); c.objects == 0 || strings.Contains(log, "msg=SyncFailed") {
		_, fault, _ := strings.Cut(log, "msg=SyncFailed")
		check(fmt.Errorf("%d objects were written: %.2000s", c.objects, fault))
	}
	return c
}

// writing checks that a cost is that of the whole job.
func (c cost) writing(objects int) cost {
	if c.objects != objects {
		check(fmt.Errorf("%d objects were written, where %d should be", c.objects, objects))
	}
	return c
}

// idle lets the render workers end, as they have between any two real commits.
func idle() { time.Sleep(5 * time.Second) }

func (r *rig) commit(changes files) cost {
	r.push(changes)
	idle()
	return r.settle(r.poke)
}

func (r *rig) restart() cost {
	r.agent.Stop(syscall.SIGTERM)
	return r.measure("trueup", func() {
		r.launch()
		r.await("a restart", 300*time.Millisecond, func() bool { return r.metric(`trueup_source_settled{source="main"}`) == "1" })
	})
}

func (r *rig) metric(series string) string {
	text, _ := r.call(http.MethodGet, "http://"+r.listen+"/metrics")
	_, value, _ := strings.Cut(text, "\n"+series+" ")
	value, _, _ = strings.Cut(value, "\n")
	return value
}

// run returns a program's output and time. Exit code 1 is how a diff says that there is one.
func (r *rig) run(program string, args ...string) (string, time.Duration) {
	command := exec.CommandContext(ctx, program, args...)
	command.Dir, command.Env = r.remote.Work, append(os.Environ(), "KUBECONFIG="+r.cluster.Kubeconfig, "KUBECACHEDIR="+r.dir+"/kubectl")
	began := time.Now()
	out, err := sandbox.RunCommand(command)
	if !slices.Contains(args, "diff") || command.ProcessState.ExitCode() != 1 {
		check(err)
	}
	return out, time.Since(began)
}

func (r *rig) time(program, args string) string {
	_, took := r.run(program, strings.Fields(args)...)
	return seconds(took)
}

func median(costs ...cost) cost {
	slices.SortFunc(costs, func(a, b cost) int { return int(a.took - b.took) })
	return costs[len(costs)/2]
}
