// Package cli holds the commands and their output. Results go to stdout, and all else to stderr.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"k8s.io/klog/v2"

	"github.com/trueup-dev/trueup/internal/agent"
	"github.com/trueup-dev/trueup/internal/redact"
	"github.com/trueup-dev/trueup/internal/settings"
)

// exitCodeError ends a command whose output has said why.
type exitCodeError int

func (e exitCodeError) Error() string { return fmt.Sprint("exit code ", int(e)) }

// Main runs one command line, and returns the exit code.
func Main(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	// client-go logs what it also returns, and without redaction.
	klog.SetLogger(logr.Discard())

	s := &session{out: newPrinter(stdout), err: newPrinter(stderr)}
	root := newRootCommand(s)
	root.SetArgs(args)
	root.SetOut(stdout)
	root.SetErr(stderr)

	command, err := root.ExecuteContextC(ctx)
	code, explained := errors.AsType[exitCodeError](err)
	switch {
	case err == nil || explained:
		return int(code)
	case errors.Is(err, agent.ErrNotSynced):
		return 1
	}
	s.err.printParagraph(plain, 0, "trueup: "+redact.MaskURLCredentials(err.Error()))
	if command.Name() == "diff" {
		return diffFailed
	}
	return 1
}

func newRootCommand(s *session) *cobra.Command {
	root := &cobra.Command{
		Use:              "trueup",
		Short:            "Trueup keeps a cluster true to Git, and says what it does about drift",
		Version:          version(),
		SilenceErrors:    true,
		SilenceUsage:     true,
		PersistentPreRun: func(command *cobra.Command, _ []string) { s.flags = command.Flags() },
	}
	root.SetVersionTemplate("{{.Version}}\n")
	root.SetFlagErrorFunc(func(command *cobra.Command, err error) error {
		return fmt.Errorf("%w; see %s --help", err, command.CommandPath())
	})
	root.PersistentFlags().StringVar(&s.access.Kubeconfig, "kubeconfig", "", "kubeconfig file, as for kubectl")
	root.PersistentFlags().StringVar(&s.access.Context, "context", "", "kubeconfig context")
	settings.AddAgentFlags(root.PersistentFlags())

	for _, group := range []struct {
		title    string
		commands []*cobra.Command
	}{
		{"See:", []*cobra.Command{newStatusCommand(s), newDiffCommand(s), newExplainCommand(s), newCaptureCommand(s)}},
		{"Steer:", []*cobra.Command{newSyncCommand(s), newSuspendCommand(s), newResumeCommand(s), newReclaimCommand(s), newApproveCommand(s)}},
		{"With no cluster:", []*cobra.Command{newCheckCommand(s), newRenderCommand(s)}},
		{"The agent:", []*cobra.Command{newRunCommand(&s.access)}},
	} {
		root.AddGroup(&cobra.Group{ID: group.title, Title: group.title})
		for _, command := range group.commands {
			command.GroupID = group.title
			root.AddCommand(command)
		}
	}
	root.AddCommand(newVersionCommand())
	root.SetUsageTemplate(wrapUsage(root.UsageTemplate()))
	return root
}

// requireArgCount checks the number of arguments. what says which ones a command takes.
func requireArgCount(fewest, most int, what string) cobra.PositionalArgs {
	return func(command *cobra.Command, args []string) error {
		if len(args) < fewest || len(args) > most {
			return fmt.Errorf("%s; see %s --help", what, command.CommandPath())
		}
		return nil
	}
}
