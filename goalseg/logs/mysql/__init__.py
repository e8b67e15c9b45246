"""The general and slow logs of MySQL and MariaDB."""
