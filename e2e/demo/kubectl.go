package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// kubectl runs a command whose arguments hold no spaces, and returns its output.
func (d *demo) kubectl(ctx context.Context, command string) (string, error) {
	cmd := d.fleet.Command(ctx, d.fleet.Programs.Kube("kubectl"), strings.Fields(command)...)
	cmd.Env = append(os.Environ(), "KUBECONFIG="+d.kubeconfig, "KUBECACHEDIR="+filepath.Join(d.fleet.Dir, "cache"), "KUBERC=off")
	output, err := cmd.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("kubectl %s: %w\n%s", command, err, output)
	}
	return strings.TrimSpace(string(output)), nil
}

// show runs commands, and prints each as a person would type it, with its output.
func (d *demo) show(ctx context.Context, commands ...string) error {
	for _, command := range commands {
		words := strings.Fields(command)
		for i, word := range words {
			if strings.ContainsAny(word, `{["`) {
				words[i] = "'" + word + "'"
			}
		}
		fmt.Println("\n$ kubectl", strings.Join(words, " "))
		output, err := d.kubectl(ctx, command)
		if err != nil {
			return fmt.Errorf("%w\nThe controller's log ends:\n%s", err, d.controller.Tail(20))
		}
		fmt.Println(output)
	}
	return nil
}

// await repeats a command, unseen, until its output is good.
func (d *demo) await(ctx context.Context, command string, good func(output string) bool) error {
	return d.controller.Await(ctx, func(ctx context.Context) error {
		output, err := d.kubectl(ctx, command)
		if err == nil && !good(output) {
			err = fmt.Errorf("kubectl %s prints %q", command, output)
		}
		return err
	})
}
