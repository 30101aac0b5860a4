package cli

import (
	"fmt"
	"io"
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/trueup-dev/trueup/internal/agent"
	"github.com/trueup-dev/trueup/internal/cluster"
	"github.com/trueup-dev/trueup/internal/redact"
	"github.com/trueup-dev/trueup/internal/settings"
)

func newRunCommand(access *cluster.Access) *cobra.Command {
	var once bool
	command := &cobra.Command{
		Use:   "run",
		Short: "Follow Git, apply what changes, and undo or report drift",
		Example: `  # Follow one directory
  trueup run --repo https://git.example.com/team/deploy.git --path apps/web

  # One sync for each app, applied once
  trueup run --repo https://git.example.com/team/deploy.git \
    --path 'apps/*/prod' --once

  # Sources, syncs and rules from a file
  trueup run --config trueup.yaml`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 {
				return fmt.Errorf("unexpected argument %q; give each directory its own --path, and quote a glob so that the shell leaves it alone", args[0])
			}
			return nil
		},
		RunE: func(command *cobra.Command, _ []string) error {
			config, err := settings.Load(command.Flags())
			if err != nil {
				return err
			}
			level := new(slog.LevelVar)
			level.Set(config.Level)
			return agent.Run(command.Context(), config, agent.Options{
				Access: *access, Once: once, Log: newLog(command.ErrOrStderr(), config.LogFormat, level), Level: level,
				Reload: func() (settings.Config, error) { return settings.Load(command.Flags()) },
			})
		},
	}
	settings.AddRunFlags(command.Flags())
	command.Flags().BoolVar(&once, "once", false, "sync and exit; exit 1 if anything failed, is held or is in conflict")
	return command
}

func newLog(out io.Writer, format string, level slog.Leveler) *slog.Logger {
	const maxValueLength = 2000
	options := &slog.HandlerOptions{
		Level: level,
		// Names, commit subjects and messages come from Git and the cluster.
		ReplaceAttr: func(_ []string, attr slog.Attr) slog.Attr {
			if _, isError := attr.Value.Any().(error); isError || attr.Value.Kind() == slog.KindString {
				attr.Value = slog.StringValue(redact.Truncate(redact.SanitizeLine(redact.MaskURLCredentials(attr.Value.String())), maxValueLength))
			}
			return attr
		},
	}
	if format == "json" {
		return slog.New(slog.NewJSONHandler(out, options))
	}
	return slog.New(slog.NewTextHandler(out, options))
}
