package pacing

import (
	"strings"
	"unicode/utf8"
)

const (
	// MaxMessages keeps the status of a parent on thousands of troubled members small enough to store.
	MaxMessages      = 20
	maxMessageLength = 1024
)

// Shorten makes a message fit a row, a condition or an event.
func Shorten(message string) string {
	message = strings.ToValidUTF8(message, "?")
	if len(message) <= maxMessageLength {
		return message
	}
	end := maxMessageLength - len("...")
	for !utf8.RuneStart(message[end]) {
		end--
	}
	return message[:end] + "..."
}
