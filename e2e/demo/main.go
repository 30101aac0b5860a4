// Command demo runs the real agent against a local control plane and Git
// remote, and narrates a push, hand edits, the commands and a prune. `make demo` runs it.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/trueup-dev/trueup/e2e/sandbox"
)

func main() {
	stay := flag.Bool("stay", false, "deploy the example, and keep everything running until Ctrl-C")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)
	err := run(ctx, flag.Arg(0), *stay)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

type demo struct {
	cluster *sandbox.Cluster
	remote  *sandbox.Remote
	agent   *sandbox.Process
	binary  string
	// shown are the events that have been printed.
	shown map[string]bool
}

func run(ctx context.Context, binary string, stay bool) error {
	dir, err := os.MkdirTemp("", "trueup-demo-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)

	fmt.Println("Starting etcd, kube-apiserver and a Git remote on loopback.")
	d := demo{shown: map[string]bool{}}
	if d.binary, err = filepath.Abs(binary); err != nil {
		return err
	}
	if d.cluster, err = sandbox.StartCluster(dir); err != nil {
		return err
	}
	defer d.cluster.Stop()
	if d.remote, err = sandbox.StartRemote(dir); err != nil {
		return err
	}
	defer d.remote.Close()
	if _, err := d.remote.Push("Add the web app", example("web:1", "settings.yaml")); err != nil {
		return err
	}

	listen, err := sandbox.FindFreeAddress()
	if err != nil {
		return err
	}
	config := filepath.Join(dir, "trueup.yaml")
	if err := os.WriteFile(config, fmt.Appendf(nil, configuration, d.remote.URL), 0o600); err != nil {
		return err
	}
	args := []string{"run", "--config", config}
	fmt.Printf("\n1. The agent starts, and deploys what Git has.\n   $ cat trueup.yaml\n%s   $ trueup run --config trueup.yaml\n", indent(fmt.Sprintf(configuration, d.remote.URL)))
	env := []string{"KUBECONFIG=" + d.cluster.Kubeconfig, "TRUEUP_LISTEN=" + listen, "TRUEUP_CACHE_DIR=" + filepath.Join(dir, "cache")}
	if d.agent, err = sandbox.Start(filepath.Join(dir, "trueup.log"), env, binary, args...); err != nil {
		return err
	}
	defer d.agent.Stop(syscall.SIGTERM)
	if err := d.awaitEvent(ctx, "Synced"); err != nil {
		return err
	}
	if stay {
		return d.stay(ctx, listen)
	}
	return d.narrate(ctx)
}

func (d demo) narrate(ctx context.Context) error {
	image := func() error {
		return d.kubectl(ctx, "get", "deploy/web", "-n", "shop", "-o", "jsonpath={..image}")
	}
	say := func(text string) func() error {
		return func() error {
			_, err := fmt.Printf("\n%s\n", text)
			return err
		}
	}
	push := func(subject string, files sandbox.Files) func() error {
		return func() error {
			fmt.Printf("   $ git commit -am %q && git push\n", subject)
			_, err := d.remote.Push(subject, files)
			return err
		}
	}
	kubectl := func(args ...string) func() error { return func() error { return d.kubectl(ctx, args...) } }
	trueup := func(args ...string) func() error { return func() error { return d.trueup(ctx, args...) } }
	event := func(reason string) func() error { return func() error { return d.awaitEvent(ctx, reason) } }

	for _, step := range []func() error{
		say("2. A push deploys. Only the object that changed is written."),
		push("Ship web:2", example("web:2", "settings.yaml")), event("Synced"), image,

		say("3. A hand edit is undone at once, and the event says whose it was."),
		kubectl("scale", "deploy/web", "-n", "shop", "--replicas=5"), event("DriftOverwritten"),

		say("4. A hotfix stands, as the rule says. There are no nodes here, so no Pod gets ready."),
		kubectl("set", "image", "deploy/web", "-n", "shop", "app=web:hot"), event("DriftPreserved"), trueup("status"),

		say("5. The fix goes into the work tree, and the settings go out. What will that do?"),
		func() error { return d.remote.Save(example("web:3")) }, trueup("diff", "."),

		say("6. The push does just that: the hotfix ends, and what left Git is pruned."),
		push("Ship web:3, and drop the settings", nil), event("Pruned"), image,

		say("That is all; cleaning up. `make dev` leaves the same running."),
	} {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

func (d demo) stay(ctx context.Context, listen string) error {
	kubectl, err := sandbox.FindProgram("kubectl")
	if err != nil {
		return err
	}
	fmt.Printf(`
It is all running. In another terminal:

   export KUBECONFIG=%s PATH=%s:%s:$PATH
   cd %s   # edit, commit and git push
   trueup status
   kubectl get events -A --watch
   tail -f %s
   curl http://%s/metrics

Ctrl-C stops it and removes everything.
`, d.cluster.Kubeconfig, filepath.Dir(d.binary), filepath.Dir(kubectl), d.remote.Work, d.agent.Log, listen)
	<-ctx.Done()
	return nil
}

func (d demo) kubectl(ctx context.Context, args ...string) error {
	fmt.Printf("   $ kubectl %s\n", strings.Join(args, " "))
	out, err := d.cluster.RunKubectl(ctx, "", args...)
	out = strings.TrimSpace(out)
	if out == "" {
		out = "(nothing)"
	}
	fmt.Println("  ", out)
	return err
}

func (d demo) trueup(ctx context.Context, args ...string) error {
	fmt.Printf("   $ trueup %s\n", strings.Join(args, " "))
	command := exec.CommandContext(ctx, d.binary, args...)
	command.Dir, command.Env = d.remote.Work, append(os.Environ(), "KUBECONFIG="+d.cluster.Kubeconfig)
	out, err := sandbox.RunCommand(command)
	fmt.Print(indent(out))
	// That is how diff says that something would change.
	if args[0] == "diff" && command.ProcessState.ExitCode() == 1 {
		return nil
	}
	return err
}

func indent(text string) string {
	return regexp.MustCompile(`(?m)^(.)`).ReplaceAllString(text, "   $1")
}

// awaitEvent prints new events, up to the first with the given reason.
func (d demo) awaitEvent(ctx context.Context, reason string) error {
	const format = `jsonpath={range .items[*]}{.metadata.name} {.reason} on {.involvedObject.kind}/{.involvedObject.name}: {.message}{"\n"}{end}`
	err := wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, time.Minute, true, func(ctx context.Context) (bool, error) {
		out, err := d.cluster.RunKubectl(ctx, "", "get", "events", "-A", "--field-selector", "source=trueup", "-o", format)
		found := false
		for line := range strings.Lines(out) {
			if name, event, _ := strings.Cut(line, " "); !d.shown[name] {
				d.shown[name], found = true, found || strings.HasPrefix(event, reason)
				fmt.Print("   event ", strings.Replace(event, ": ", "\n         ", 1))
			}
		}
		if d.agent.HasExited() {
			err = errors.New("the agent has exited")
		}
		return found, err
	})
	if err != nil {
		log, _ := os.ReadFile(d.agent.Log)
		return fmt.Errorf("wait for a %s event: %w\n%s", reason, err, log)
	}
	return nil
}
